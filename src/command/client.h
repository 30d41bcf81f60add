// What the server knows of one connection, and the list of them all.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "base/alarm.h"
#include "base/clock.h"
#include "cluster/importer.h"
#include "command/channels.h"
#include "command/command_table.h"
#include "command/transaction.h"
#include "command/waiters.h"
#include "replication/feed.h"

namespace winnow {

// How a client's session reaches its connection.
struct Transport {
  std::string address;
  std::string local_address;
  int descriptor = -1;
  // Closes the connection. Any thread may call it.
  std::function<void()> close = [] {};
  // Tells it of a message, or that its wait is over. Any thread may call it, also after the
  // connection has gone.
  std::function<void()> wake = [] {};
};

struct ClientLabels {
  std::string name;
  std::string library_name;
  std::string library_version;
};

struct Client {
  // Only the client's own thread uses these.
  Transaction transaction;
  bool is_authenticated;
  bool closes_after_reply = false;
  // The server itself, which creates the declared keys while others are still told to wait.
  bool is_internal = false;
  // Null unless its last request waits for another client.
  std::shared_ptr<Waiter> waiter = nullptr;
  // Null unless its next request has slept. It then runs again.
  std::shared_ptr<Alarm> alarm = nullptr;
  // Whether the server had every acknowledged write when the present request had come.
  bool has_lease = true;
  // The journal's position after its last write.
  uint64_t written_position = 0;
  // Null unless it is another server's link.
  std::unique_ptr<replication::Feed> feed = nullptr;
  // Null unless it is another shard's link.
  std::shared_ptr<cluster::ImportTicket> import = nullptr;
  // It has sent READONLY, so a replica in a cluster answers its reads.
  bool reads_replicas = false;

  // Fixed before the client is listed.
  Transport transport;
  uint64_t id = 0;
  UnixMillis connected_at = unix_millis();

  // For CLIENT LIST and CLIENT KILL, from any thread.
  struct Activity {
    std::atomic<UnixMillis> last_active_at = unix_millis();
    std::atomic<const CommandRow*> last_command = nullptr;
    std::atomic<int64_t> queued_commands = -1;
    std::atomic<size_t> watched_keys = 0;
    std::atomic<size_t> subscriptions = 0;
    std::atomic<size_t> input_bytes = 0;
    std::atomic<size_t> output_bytes = 0;
    std::atomic<bool> is_resp3 = false;
    std::atomic<bool> is_waiting = false;
    std::atomic<bool> is_replica = false;
    // Odd from before a command on keys looks at the replication gate until its batch is over.
    std::atomic<uint64_t> turns = 0;
    // Which slot that turn may write to. Only a long request, which is alone in its turn, tells.
    std::atomic<Slot> written_slot = cluster::kSeveralSlots;
  } activity = {};
  std::atomic<bool> is_killed = false;
  mutable std::mutex labels_mutex = {};
  ClientLabels guarded_labels = {};
  // Null unless it has a channel or a push to get. Last, since publishers use the rest until it has
  // gone.
  std::unique_ptr<Subscriber> subscriber = nullptr;

  // From any thread. False if it was killed before.
  bool kill() {
    if (is_killed.exchange(true)) return false;
    transport.close();
    return true;
  }
  // Then a reply could be taken for a message, so it may send few commands.
  bool is_subscribed_in_resp2() const { return subscriber && !activity.is_resp3; }

  ClientLabels labels() const {
    const std::scoped_lock lock(labels_mutex);
    return guarded_labels;
  }
  void set_label(std::string ClientLabels::* label, std::string_view text) {
    const std::scoped_lock lock(labels_mutex);
    guarded_labels.*label = text;
  }
};

class ClientList {
 public:
  // Gives the client its id. Returns false, and counts a rejection, if `max_clients` are listed.
  bool add(Client& client, uint64_t max_clients) {
    const std::scoped_lock lock(mutex_);
    if (!client.is_internal && clients_.size() >= max_clients) {
      ++rejected_total;
      return false;
    }
    if (!client.is_internal) ++accepted_total;
    client.id = ++last_id_;
    clients_.emplace(client.id, &client);
    return true;
  }

  void remove(const Client& client) {
    const std::scoped_lock lock(mutex_);
    clients_.erase(client.id);
  }

  size_t size() const {
    const std::scoped_lock lock(mutex_);
    return clients_.size();
  }

  // Oldest first. `visit` must not call the list.
  void for_each(const std::function<void(Client&)>& visit) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, client] : clients_) visit(*client);
  }

  // Returns when each command on keys that is running now has ended, or with `slots`, each that may
  // write to them. False if the deadline came first.
  using Time = std::chrono::steady_clock::time_point;
  bool await_commands(const SlotSet* slots = nullptr, Time deadline = Time::max()) const {
    constexpr std::chrono::microseconds kPollInterval{200};
    const auto is_harmless = [&](Slot slot) {
      return slots != nullptr && (slot < kSlotCount ? !(*slots)[slot] : slot == cluster::kNoSlot);
    };
    std::map<uint64_t, uint64_t> running;
    for_each([&](const Client& client) {
      if (const uint64_t turns = client.activity.turns; turns % 2 != 0) running[client.id] = turns;
    });
    while (!running.empty() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kPollInterval);
      const std::scoped_lock lock(mutex_);
      std::erase_if(running, [&](const auto& one) {
        const auto found = clients_.find(one.first);
        return found == clients_.end() || found->second->activity.turns != one.second ||
               is_harmless(found->second->activity.written_slot);
      });
    }
    return running.empty();
  }

  std::atomic<uint64_t> accepted_total = 0;
  std::atomic<uint64_t> rejected_total = 0;

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, Client*> clients_;
  uint64_t last_id_ = 0;
};

}  // namespace winnow
