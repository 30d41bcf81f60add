// Publish and subscribe, by which Sentinels find each other.
//
// A message waits with each of its subscribers until that client's own thread writes it out. So do
// the confirmations of SUBSCRIBE and UNSUBSCRIBE, which keeps them in their place among messages.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/memory_budget.h"
#include "resp/reply_writer.h"
#include "resp/request.h"
#include "winnow/result.h"

namespace winnow {

struct Client;
class Push;
class Subscriber;

// Thread-safe.
class Channels {
 public:
  explicit Channels(MemoryBudget& client_memory) : client_memory_(client_memory) {}

  // Gives how many clients get it.
  Result<size_t> publish(std::string_view channel, std::string_view message);

 private:
  friend class Subscriber;

  const std::set<Subscriber*>& subscribers_of(std::string_view channel) const;

  MemoryBudget& client_memory_;
  // It also guards each subscriber's queue.
  std::mutex mutex_;
  std::map<std::string, std::set<Subscriber*>, std::less<>> subscribers_;
};

// Only its client's thread calls it.
class Subscriber {
 public:
  // A client that leaves more than this unread is closed: it must not miss a message unawares.
  static constexpr size_t kMaxUnreadBytes = size_t{32} << 20U;

  Subscriber(Channels& channels, Client& client) : channels_(channels), client_(client) {}
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  ~Subscriber();

  bool has_channels() const { return !names_.empty(); }
  // To all of them or to none.
  Status subscribe(resp::Args names);
  // With no names, from all.
  void unsubscribe(resp::Args names);

  // Transport::wake is called when this turns true.
  bool has_pushes() const { return unread_bytes_ != 0; }
  // Writes those that are queued now. If the output fills, it gives false, perhaps within a push,
  // and the next call goes on to the same end. So a backlog cannot starve the client's requests.
  bool write_pushes(resp::ReplyWriter& reply, const std::function<bool()>& is_output_full);

 private:
  friend class Channels;

  // These hold the mutex.
  bool receive(const std::shared_ptr<const Push>& message);
  void enqueue(std::shared_ptr<const Push> push);
  void confirm(std::string_view kind, std::string_view name);
  void leave(std::string_view name);

  Channels& channels_;
  Client& client_;
  std::set<std::string, std::less<>> names_;
  std::deque<std::shared_ptr<const Push>> queue_;
  std::atomic<size_t> unread_bytes_ = 0;
  // Of write_pushes(): how many are left, and how much of the first is written.
  std::optional<size_t> due_pushes_;
  size_t written_bytes_ = 0;
};

}  // namespace winnow
