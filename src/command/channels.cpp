#include "command/channels.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "command/client.h"

namespace winnow {

// The three elements of an array, which are the same in both protocols. Its receivers share it.
class Push {
 public:
  // The object, its count of owners, its framing, and a place in each receiver's queue.
  static size_t overhead_bytes(size_t receivers) { return 128 + (16 * receivers); }

  Push(MemoryBudget& memory, size_t receivers, std::string elements)
      : elements_(std::move(elements)),
        memory_(memory),
        charged_bytes_(elements_.size() + overhead_bytes(receivers)) {
    memory_.charge(charged_bytes_);
  }
  Push(const Push&) = delete;
  Push& operator=(const Push&) = delete;
  ~Push() { memory_.release(charged_bytes_); }

  std::string_view elements() const { return elements_; }
  size_t unread_bytes() const { return elements_.size() + overhead_bytes(1); }

 private:
  std::string elements_;
  MemoryBudget& memory_;
  size_t charged_bytes_;
};

namespace {

// Three tree nodes, two of them with the name.
size_t subscription_bytes(std::string_view name) { return 256 + (2 * name.size()); }

Error no_room_for(std::string_view what) {
  return {fmt::format("no room for the {} within 'maxmemory-clients'", what),
          Error::Kind::kOverMemoryLimit};
}

}  // namespace

const std::set<Subscriber*>& Channels::subscribers_of(std::string_view channel) const {
  static const std::set<Subscriber*> nobody;
  const auto found = subscribers_.find(channel);
  return found == subscribers_.end() ? nobody : found->second;
}

Result<size_t> Channels::publish(std::string_view channel, std::string_view message) {
  std::unique_lock lock(mutex_);
  const size_t listeners = subscribers_of(channel).size();
  if (listeners == 0) return listeners;
  // The message may be long.
  lock.unlock();
  if (!client_memory_.has_room(channel.size() + message.size() + Push::overhead_bytes(listeners))) {
    return no_room_for("message");
  }
  const auto push =
      std::make_shared<const Push>(client_memory_, listeners,
                                   fmt::format("$7\r\nmessage\r\n${}\r\n{}\r\n${}\r\n{}\r\n",
                                               channel.size(), channel, message.size(), message));
  lock.lock();
  size_t receivers = 0;
  for (Subscriber* subscriber : subscribers_of(channel)) {
    if (subscriber->receive(push)) ++receivers;
  }
  return receivers;
}

Subscriber::~Subscriber() {
  const std::scoped_lock lock(channels_.mutex_);
  while (has_channels()) leave(*names_.begin());
}

Status Subscriber::subscribe(resp::Args names) {
  MemoryBudget& memory = channels_.client_memory_;
  size_t bytes = 0;
  for (const std::string_view name : names) bytes += subscription_bytes(name);
  // As much again, for the confirmations.
  if (!memory.has_room(2 * bytes)) return no_room_for("subscription");
  for (const std::string_view name : names) {
    const std::scoped_lock lock(channels_.mutex_);
    if (names_.emplace(name).second) memory.charge(subscription_bytes(name));
    channels_.subscribers_[std::string(name)].insert(this);
    client_.activity.subscriptions = names_.size();
    confirm("subscribe", name);
  }
  return {};
}

void Subscriber::unsubscribe(resp::Args names) {
  const auto end_one = [&](const std::string& name) {
    const std::scoped_lock lock(channels_.mutex_);
    leave(name);
    confirm("unsubscribe", name);
  };
  for (const std::string_view name : names) end_one(std::string(name));
  while (names.empty() && has_channels()) end_one(auto(*names_.begin()));
}

void Subscriber::leave(std::string_view name) {
  const auto own = names_.find(name);
  if (own == names_.end()) return;
  // It is missing if memory ran out within subscribe().
  if (const auto all = channels_.subscribers_.find(name); all != channels_.subscribers_.end()) {
    all->second.erase(this);
    if (all->second.empty()) channels_.subscribers_.erase(all);
  }
  channels_.client_memory_.release(subscription_bytes(name));
  names_.erase(own);
  client_.activity.subscriptions = names_.size();
}

void Subscriber::confirm(std::string_view kind, std::string_view name) {
  enqueue(std::make_shared<const Push>(channels_.client_memory_, 1,
                                       fmt::format("${}\r\n{}\r\n${}\r\n{}\r\n:{}\r\n", kind.size(),
                                                   kind, name.size(), name, names_.size())));
}

bool Subscriber::receive(const std::shared_ptr<const Push>& message) {
  if (client_.is_killed) return false;
  if (unread_bytes_ > kMaxUnreadBytes) {
    spdlog::warn("Closing {}: its unread messages are over {} MiB", client_.transport.address,
                 kMaxUnreadBytes >> 20U);
    client_.kill();
    return false;
  }
  enqueue(message);
  return true;
}

void Subscriber::enqueue(std::shared_ptr<const Push> push) {
  unread_bytes_ += queue_.emplace_back(std::move(push))->unread_bytes();
  if (queue_.size() == 1) client_.transport.wake();
}

bool Subscriber::write_pushes(resp::ReplyWriter& reply,
                              const std::function<bool()>& is_output_full) {
  // In parts, so that many subscribers do not each hold a copy of a long message.
  constexpr size_t kPartBytes = size_t{16} << 10U;
  const std::scoped_lock lock(channels_.mutex_);
  if (!due_pushes_) due_pushes_ = queue_.size();
  while (!is_output_full()) {
    if (*due_pushes_ == 0) {
      due_pushes_.reset();
      return true;
    }
    const Push& push = *queue_.front();
    if (written_bytes_ == 0) reply.push(3);
    const std::string_view part = push.elements().substr(written_bytes_, kPartBytes);
    reply.raw(part);
    written_bytes_ += part.size();
    if (written_bytes_ < push.elements().size()) continue;
    unread_bytes_ -= push.unread_bytes();
    queue_.pop_front();
    written_bytes_ = 0;
    --*due_pushes_;
  }
  return false;
}

}  // namespace winnow
