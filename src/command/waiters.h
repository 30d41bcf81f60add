// The clients that wait for a key, as the blocking pops do. Thread-safe.
//
// A write serves them, oldest first, before it lets its keys go. So no other command comes between,
// and the write and what they took reach the journal as one unit.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "command/command.h"
#include "keyspace/key_access.h"
#include "resp/reply_writer.h"

namespace winnow {

struct Client;
struct ServerState;

// What a waiter does with one of its keys, which is locked exclusively.
struct WaitPlan {
  bool (*is_ready)(KeyAccess& keys, Key key);
  // Writes one reply, or throws as a handler may.
  std::function<void(KeyAccess& keys, Key key, resp::ReplyWriter& reply)> take;
};

class Waiter {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Waiter(ServerState& server, const Client& client, WaitPlan plan, Time times_out_at);

  Time times_out_at() const { return times_out_at_; }
  // False if a write has begun to serve it.
  bool cancel() { return leave_waiting(State::kCancelled); }
  bool is_served() const { return state_ == State::kServed; }
  std::string_view served_reply() const { return output_.view(); }

 private:
  friend class Waiters;
  enum class State : uint8_t { kWaiting, kCancelled, kBeingServed, kServed };
  using Queue = std::list<std::shared_ptr<Waiter>>;
  using Queues = std::map<std::string, Queue, std::less<>>;

  bool leave_waiting(State next) {
    State waiting = State::kWaiting;
    return state_.compare_exchange_strong(waiting, next);
  }

  struct Place {
    Queues::iterator queue;
    Queue::iterator own;
    uint32_t stripe;
  };

  WaitPlan plan_;
  Time times_out_at_;
  std::function<void()> wake_;
  // Valid while it is listed.
  const std::atomic<bool>& is_client_killed_;
  MemoryBudget& client_memory_;
  size_t charged_bytes_ = 0;
  ByteBuffer output_;
  resp::ReplyWriter reply_;
  std::atomic<State> state_ = State::kWaiting;
  // Guarded by the Waiters' mutex.
  std::vector<Place> places_;
};

class Waiters {
 public:
  size_t size() const { return size_.load(std::memory_order_relaxed); }
  // While the key is locked, false stays false.
  bool is_awaited(Key key) { return is_stripe_awaited(key) && first_for(key.name) != nullptr; }

  // The keys are locked exclusively.
  Status add(const std::shared_ptr<Waiter>& waiter, resp::Args names, const KeyAccess& keys);
  // Cancels it, if it still waits.
  void remove(Waiter& waiter);

  // At its end it commits, and wakes those that it has served.
  class Service {
   public:
    Service(Waiters& waiters, KeyAccess& keys) : waiters_(waiters), keys_(keys) {}
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    ~Service();

    // A write that a waiter could want takes the exclusive lock where is_awaited() says so.
    void serve_keys_of(const Command& command, resp::Args args);

   private:
    void serve(Key key);

    Waiters& waiters_;
    KeyAccess& keys_;
    std::vector<std::shared_ptr<Waiter>> served_;
  };

 private:
  bool is_stripe_awaited(Key key) const {
    return by_stripe_[key.stripe].load(std::memory_order_relaxed) != 0;
  }
  std::shared_ptr<Waiter> first_for(std::string_view name);
  void unlist(Waiter& waiter);

  std::mutex mutex_;
  Waiter::Queues queues_;
  std::atomic<size_t> size_ = 0;
  std::array<std::atomic<uint32_t>, Keyspace::kStripeCount> by_stripe_{};
};

}  // namespace winnow
