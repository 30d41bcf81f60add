#include "command/waiters.h"

#include <utility>

#include "command/call.h"

namespace winnow {

Waiter::Waiter(ServerState& server, const Client& client, WaitPlan plan, Time times_out_at)
    : plan_(std::move(plan)),
      times_out_at_(times_out_at),
      wake_(client.transport.wake),
      is_client_killed_(client.is_killed),
      client_memory_(server.client_memory),
      output_(server.client_memory),
      reply_(output_, server.settings.max_reply_buffer_bytes) {
  reply_.set_resp3(client.activity.is_resp3);
}

Status Waiters::add(const std::shared_ptr<Waiter>& waiter, resp::Args names,
                    const KeyAccess& keys) {
  // A tree node, a list node and a place.
  constexpr size_t kKeyBytes = 160;
  size_t bytes = 0;
  for (const std::string_view name : names) bytes += kKeyBytes + name.size();
  if (!waiter->client_memory_.try_charge(bytes)) {
    return Error{"no room for the wait within 'maxmemory-clients'", Error::Kind::kOverMemoryLimit};
  }
  waiter->charged_bytes_ = bytes;
  const std::scoped_lock lock(mutex_);
  // Half of a wait could be served and never collected. So if memory runs out, the process ends.
  [&]() noexcept {  // NOLINT(bugprone-exception-escape)
    for (const std::string_view name : names) {
      const auto queue = queues_.try_emplace(std::string(name)).first;
      const uint32_t stripe = keys.key(name).stripe;
      waiter->places_.push_back({queue, queue->second.insert(queue->second.end(), waiter), stripe});
      ++by_stripe_[stripe];
    }
  }();
  ++size_;
  return {};
}

void Waiters::remove(Waiter& waiter) {
  waiter.cancel();
  unlist(waiter);
}

void Waiters::unlist(Waiter& waiter) {
  const std::scoped_lock lock(mutex_);
  if (waiter.places_.empty()) return;
  for (const Waiter::Place& place : std::exchange(waiter.places_, {})) {
    place.queue->second.erase(place.own);
    if (place.queue->second.empty()) queues_.erase(place.queue);
    --by_stripe_[place.stripe];
  }
  waiter.client_memory_.release(waiter.charged_bytes_);
  --size_;
}

std::shared_ptr<Waiter> Waiters::first_for(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  const auto queue = queues_.find(name);
  if (queue == queues_.end()) return nullptr;
  const std::shared_ptr<Waiter>& first = queue->second.front();
  // Its own thread has yet to close it.
  if (first->is_client_killed_) first->cancel();
  return first;
}

void Waiters::Service::serve_keys_of(const Command& command, resp::Args args) {
  if (!keys_.is_exclusive()) return;
  command.keys.for_each(args, [&](std::string_view name) { serve(keys_.key(name)); });
}

void Waiters::Service::serve(Key key) {
  if (!waiters_.is_stripe_awaited(key) || !keys_.holds(key)) return;
  while (const auto waiter = waiters_.first_for(key.name)) {
    if (!waiter->plan_.is_ready(keys_, key)) return;
    waiters_.unlist(*waiter);
    if (!waiter->leave_waiting(Waiter::State::kBeingServed)) continue;
    served_.push_back(waiter);
    write_or_refuse(waiter->reply_, 1, [&] { waiter->plan_.take(keys_, key, waiter->reply_); });
  }
}

// A waiter holds its reply until the journal's position when it wakes is durable.
Waiters::Service::~Service() {
  keys_.commit();
  for (const auto& waiter : served_) {
    waiter->state_ = Waiter::State::kServed;
    waiter->wake_();
  }
}

}  // namespace winnow
