#include "command/session.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <future>
#include <memory>
#include <utility>
#include <vector>

#include "base/text.h"

namespace winnow {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

constexpr size_t kLookAhead = Keyspace::kMaxLookups;
// A handler with more items than this overlaps their misses by itself.
constexpr size_t kMaxPrefetchedItems = 8;

constexpr size_t kMaxUntimedArguments = 5;
// After this long, the loop's other connections get their turn.
constexpr int64_t kMaxTurnNanos = kNanosPerMilli;

bool is_long(const resp::Request& request) {
  const resp::Args args = request.args;
  size_t bytes = 0;
  // Inline arguments are not views of the input, but they are short.
  if (request.end > kMaxLoopBytes) {
    for (const std::string_view argument : args) bytes += argument.size();
  }
  return args.size() > kMaxLoopItems || bytes > kMaxLoopBytes;
}

bool lock_keys(const CommandRow& command, resp::Args args, Key first_key, KeyAccess& keys) {
  if (command.has(kLocksEverything)) return keys.lock_everything();
  if (!command.keys.any()) return true;
  const LockMode mode =
      command.has(kRead | kStartsShared) ? LockMode::kShared : LockMode::kExclusive;
  const auto second_key =
      static_cast<size_t>(command.keys.first) + static_cast<size_t>(command.keys.step);
  const bool has_one_key = command.keys.first == command.keys.last || second_key >= args.size();
  if (has_one_key && command.keys.count_at == 0) return keys.lock(first_key, mode);
  std::vector<Key> named;
  named.reserve(args.size());
  command.keys.for_each(args, [&](std::string_view name) { named.push_back(keys.key(name)); });
  return keys.lock(named, mode);
}

}  // namespace

Session::Session(ServerState& server, Transport transport)
    : server_(server),
      client_{.transaction = {server.keyspace, server.client_memory,
                              server.settings.max_query_buffer_bytes},
              .is_authenticated = !server.settings.requirepass.is_set(),
              .transport = std::move(transport)},
      output_(server.client_memory),
      reply_(output_, server.settings.max_reply_buffer_bytes, &server.errors) {}

Session::~Session() {
  abandon_wait();
  server_.clients.remove(client_);
}

bool Session::is_wait_over() const {
  if (client_.alarm) return client_.alarm->has_rung();
  return !client_.waiter || client_.waiter->is_served() || has_lost_slot() ||
         client_.waiter->times_out_at() <= std::chrono::steady_clock::now();
}

void Session::abandon_wait() {
  if (client_.waiter) server_.waiters.remove(*std::exchange(client_.waiter, nullptr));
  client_.activity.is_waiting = false;
}

void Session::stop_listening() {
  abandon_wait();
  client_.subscriber.reset();
  client_.feed.reset();
  client_.import.reset();
}

bool Session::write_pushes() {
  if (!client_.subscriber->write_pushes(reply_, [&] { return is_paused(); })) return false;
  if (!client_.subscriber->has_channels()) client_.subscriber.reset();
  return true;
}

bool Session::finish_wait() {
  if (!is_wait_over()) return false;
  Waiter& waiter = *client_.waiter;
  if (waiter.cancel()) {
    has_lost_slot() ? refuse_for_lost_slot() : reply_.null_array();
  } else if (waiter.is_served()) {
    const size_t reply_start = reply_.position();
    reply_.raw(waiter.served_reply());
    hold_until_durable(reply_start, 1);
  } else {
    return false;
  }
  abandon_wait();
  return true;
}

inline void Session::hold_until_durable(size_t reply_start, size_t replies) {
  const Log* log = server_.storage.log();
  if (log == nullptr) return;
  const uint64_t position = client_.written_position = server_.keyspace.journal().position();
  if (position > log->released_position() || position > gate_.replicated || gate_.reign != reign_)
    held_.hold(reply_start, replies, position);
}

bool Session::admit() {
  if (server_.clients.add(client_, server_.settings.max_clients)) return true;
  reply_.error("ERR max number of clients reached");
  return false;
}

uint64_t Session::max_input_bytes() const {
  const uint64_t limit = server_.settings.max_query_buffer_bytes;
  if (!needs_auth()) return limit;
  const resp::ParseLimits limits = parse_limits();
  return std::min(limit,
                  resp::kMaxInlineBytes + (limits.max_arguments * limits.max_argument_bytes));
}

resp::ParseLimits Session::parse_limits() const {
  const Settings& settings = server_.settings;
  if (needs_auth()) {
    return {settings.unauthenticated_max_arguments, settings.unauthenticated_max_argument_bytes,
            false};
  }
  return {settings.max_arguments.load(kRelaxed), settings.max_argument_bytes.load(kRelaxed)};
}

Session::Progress Session::run_batch(std::string_view input, bool on_event_loop) {
  if (client_.subscriber && !write_pushes()) return {0, Next::kRun};
  if (client_.waiter && !finish_wait()) return {0, Next::kWait};
  thread_local resp::RequestBatch batch;
  parser_.parse(input, parse_limits(), batch);
  now_nanos_ = unix_nanos();
  client_.activity.last_active_at.store(now_nanos_ / kNanosPerMilli, kRelaxed);

  lease_now_ = 0;
  Progress progress = run_requests(batch.requests(), on_event_loop);
  if (!on_event_loop) client_.activity.written_slot = cluster::kSeveralSlots;
  if (std::exchange(has_turn_, false))
    client_.activity.turns.store(client_.activity.turns.load(kRelaxed) + 1,
                                 std::memory_order_release);
  if (progress.next != Next::kReadInput) {
    parser_.reset();
  } else if (!batch.error().empty()) {
    spdlog::debug("Protocol error from {}: {}", client_.transport.address, batch.error());
    reply_.error("ERR Protocol error: " + batch.error());
    progress.next = Next::kClose;
  } else {
    progress = {batch.consumed(), batch.is_full() ? Next::kRun : Next::kReadInput};
  }
  batch.clear();

  const Transaction& transaction = client_.transaction;
  Client::Activity& activity = client_.activity;
  activity.queued_commands.store(
      transaction.is_open() ? static_cast<int64_t>(transaction.size()) : -1, kRelaxed);
  activity.watched_keys.store(transaction.watch_count(), kRelaxed);
  activity.input_bytes.store(input.size() - progress.consumed, kRelaxed);
  return progress;
}

Session::Progress Session::run_requests(std::span<const resp::Request> requests,
                                        bool on_event_loop) {
  const int64_t turn_end_nanos = now_nanos_ + kMaxTurnNanos;
  Progress progress{0, Next::kReadInput};
  boost::container::static_vector<Step, kLookAhead> steps;
  while (!requests.empty() && progress.next == Next::kReadInput) {
    steps.clear();
    while (!requests.empty() && steps.size() < kLookAhead) {
      const Step* previous = steps.empty() ? nullptr : &steps.back();
      plan_step(requests, previous, steps.emplace_back());
      requests = requests.subspan(steps.back().run.size());
    }
    if (steps.size() > 1) prefetch({steps.data(), steps.size()});
    progress.next =
        run_steps({steps.data(), steps.size()}, on_event_loop, turn_end_nanos, progress.consumed);
    record_untimed();
  }
  return progress;
}

Session::Next Session::run_steps(std::span<Step> steps, bool on_event_loop, int64_t turn_end_nanos,
                                 size_t& consumed) {
  for (Step& step : steps) {
    const size_t planned = step.run.size();
    if (client_.is_killed.load(kRelaxed)) return Next::kClose;
    if (is_paused() || now_nanos_ > turn_end_nanos) return Next::kRun;
    if (const Deferral deferral = run_step(step, on_event_loop); deferral != Deferral::kNone) {
      if (deferral == Deferral::kToAlarm) return Next::kWait;
      return deferral == Deferral::kToLater ? Next::kRunSoon : Next::kRunLongRequest;
    }
    consumed = step.run.back().end;
    client_.alarm = nullptr;
    if (client_.closes_after_reply) return Next::kClose;
    if (client_.waiter) return Next::kWait;
    if (client_.subscriber && !write_pushes()) return Next::kRun;
    if (!on_event_loop || step.run.size() != planned) return Next::kRun;
  }
  return Next::kReadInput;
}

void Session::plan_step(std::span<const resp::Request> requests, const Step* previous,
                        Step& step) const {
  const resp::Args args = requests.front().args;
  const auto calls_again = [](const Step& last, resp::Args next) {
    return last.command != nullptr && last.command->accepts(next.size()) &&
           same_bytes(next[0], last.run.front().args[0]);
  };
  const bool repeats = previous != nullptr && calls_again(*previous, args) &&
                       !previous->command->is_subcommand && previous->command->subcommands.empty();
  step.command = repeats ? previous->command : server_.commands.resolve(args);
  step.run = requests.first(1);
  if (step.command == nullptr) return;
  if (step.command->keys.first == 0) {
    const resp::Args counted = step.command->keys.counted(args);
    if (!counted.empty()) step.key = server_.keyspace.key(counted.front());
    return;
  }

  step.key = server_.keyspace.key(args[static_cast<size_t>(step.command->keys.first)]);
  // A waiter is served after each write, and not after all of them.
  if (step.command->has(kItemBatch) &&
      (server_.waiters.size() == 0 || !server_.waiters.is_awaited(step.key))) {
    size_t count = 1;
    while (count < requests.size() && calls_again(step, requests[count].args) &&
           same_bytes(requests[count].args[1], step.key.name) && !is_long(requests[count])) {
      ++count;
    }
    step.run = requests.first(count);
  }
}

void Session::prefetch(std::span<const Step> steps) {
  boost::container::static_vector<Keyspace::Lookup, kLookAhead> lookups;
  for (const Step& step : steps) {
    if (step.key.name.data() == nullptr) continue;
    const resp::Args items =
        step.command->has(kItemBatch) ? step.run.front().args.subspan(2) : resp::Args{};
    Keyspace::Lookup& lookup = lookups.emplace_back();
    lookup.key = &step.key;
    if (step.run.size() * items.size() <= kMaxPrefetchedItems) lookup.items.emplace(items);
  }
  server_.keyspace.prefetch({lookups.data(), lookups.size()});
}

Deferral Session::run_step(Step& step, bool on_event_loop) {
  if (step.command == nullptr) {
    record_untimed();
    refuse_unknown(step.run.front().args);
    return Deferral::kNone;
  }
  const CommandRow& command = *step.command;
  client_.activity.last_command.store(&command, kRelaxed);
  if (const Obstacle obstacle = obstacle_to(step); obstacle != Obstacle::kNone)
    return refuse_step(step, obstacle);
  if (client_.transaction.is_open() && !command.has(kNotQueued)) {
    for (const resp::Request& request : step.run) enqueue(command, request.args);
    return Deferral::kNone;
  }
  if (on_event_loop && is_long(step.run.front())) return Deferral::kToBackground;
  return call_handler(step, on_event_loop);
}

// Whoever shuts the gate then waits for the turns that have begun. So a command that has passed
// never meets another role, or data that is being replaced.
inline bool Session::passes_gate(const CommandRow& command) {
  if (!std::exchange(has_turn_, true)) ++client_.activity.turns;
  const bool is_write = writes(command);
  if (is_write && gate_.reign != reign_) {
    if (!held_.empty()) settle_held_replies();
    reign_ = gate_.reign;
  }
  const int64_t until = is_write ? gate_.writes_until : gate_.reads_until;
  if (until != replication::kForever && lease_now_ == 0) lease_now_ = lease_nanos();
  client_.has_lease = until > lease_now_;
  if (client_.has_lease || is_write) return client_.has_lease;
  const bool needs_lease =
      command.has(kRunsQueue) ? client_.transaction.needs_lease() : command.needs_lease();
  return !needs_lease || (server_.settings.serves_stale_data && gate_.has_whole_data);
}

Slot Session::slot_named_by(const Step& step) const {
  const CommandRow& command = *step.command;
  const Transaction& transaction = client_.transaction;
  if (command.has(kRunsQueue))
    return transaction.has_failed() ? cluster::kNoSlot : transaction.slot();
  if (command.keys.first > 0 && command.keys.first == command.keys.last &&
      command.keys.count_at == 0)
    return step.key.slot;
  Slot slot = cluster::kNoSlot;
  command.keys.for_each(step.run.front().args, [&](std::string_view name) {
    slot = cluster::join_slots(slot, slot_of(name));
  });
  return slot;
}

// Its turn has begun, so whoever stops a slot's writes will wait for it.
inline bool Session::is_served(Slot slot, bool is_write) const {
  if (slot == cluster::kSeveralSlots) return false;
  if (is_write) return routes_.access[slot] == cluster::Access::kOpen;
  return routes_.access[slot] >= cluster::Access::kReadOnly &&
         (client_.reads_replicas || !server_.keyspace.journal().is_mirroring());
}

void Session::refuse_for_lost_slot() {
  const std::string error = server_.cluster.refusal(slot_, false);
  reply_.error(error.empty() ? "TRYAGAIN This slot has just moved" : error);
}

inline Session::Obstacle Session::obstacle_to(const Step& step) {
  const CommandRow& command = *step.command;
  slot_ = cluster::kNoSlot;
  if (needs_auth() && !command.has(kNoAuth)) return Obstacle::kUnauthenticated;
  if (client_.is_subscribed_in_resp2() && !command.has(kWhileSubscribed))
    return Obstacle::kSubscribed;
  if (server_.is_loading && command.has(kRead | kWrite | kNeedsData) && !client_.is_internal) {
    return Obstacle::kLoading;
  }
  if (command.has(kRead | kWrite | kNeedsLease | kRunsQueue)) {
    const bool passes = passes_gate(command);
    if (routes_.are_enforced) slot_ = slot_named_by(step);
    if (slot_ != cluster::kNoSlot && !(passes && is_served(slot_, writes(command))))
      return Obstacle::kSlot;
    if (!passes) return Obstacle::kReplication;
  }
  const Log* log = writes(command) ? server_.storage.log() : nullptr;
  return log == nullptr || log->health() == Log::Health::kSound ? Obstacle::kNone
                                                                : Obstacle::kFailingLog;
}

Deferral Session::refuse_step(const Step& step, Obstacle obstacle) {
  record_untimed();
  std::string error = "NOAUTH Authentication required.";
  if (obstacle == Obstacle::kSubscribed) {
    error = fmt::format(
        "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
        "allowed in this context",
        step.command->name);
  }
  if (obstacle == Obstacle::kLoading) error = "LOADING Redis is loading the dataset in memory";
  if (obstacle == Obstacle::kFailingLog) {
    error = "MISCONF Writes are refused until the log can be written: " +
            server_.storage.log()->complaint();
  }
  if (obstacle == Obstacle::kReplication)
    error = server_.replication.refusal(writes(*step.command));
  if (obstacle == Obstacle::kSlot) error = server_.cluster.refusal(slot_, writes(*step.command));
  if (error.empty()) return Deferral::kToLater;
  if (obstacle == Obstacle::kSlot && step.command->has(kRunsQueue)) {
    client_.transaction.discard();
    reply_.error(error);
  } else if (obstacle >= Obstacle::kReplication && step.command->has(kRunsQueue)) {
    abort_transaction(error);
  } else {
    for (size_t i = 0; i < step.run.size(); ++i) refuse(error);
  }
  return Deferral::kNone;
}

Deferral Session::call_handler(Step& step, bool on_event_loop) {
  const bool is_write = writes(*step.command);
  if (is_write && server_.keyspace.journal().is_congested()) return Deferral::kToLater;
  // Reading the clock takes a tenth of a pipelined GET, so a row of small, equal commands is timed
  // as one.
  const bool is_small = step.command->keys.last == 1 && !step.command->has(kCopiesValue) &&
                        step.run.size() == 1 &&
                        step.run.front().args.size() <= kMaxUntimedArguments;
  if (untimed_.command != step.command || !is_small) record_untimed();

  if (!on_event_loop) client_.activity.written_slot = is_write ? slot_ : cluster::kNoSlot;
  KeyAccess keys(server_.keyspace, now_nanos_ / kNanosPerMilli,
                 on_event_loop ? Patience::kGivesUp : Patience::kWaits);
  Call call{*step.command, step.run, step.key, keys, reply_, client_, server_, on_event_loop};
  if (!lock_keys(call.command, call.args, step.key, keys)) return Deferral::kToBackground;
  if (!on_event_loop) keys.read_clock();
  invoke(call, call.command.handler);
  step.run = call.run;
  if (is_write && server_.waiters.size() != 0 && call.deferral == Deferral::kNone) {
    Waiters::Service service(server_.waiters, keys);
    service.serve_keys_of(call.command, call.args);
  }
  keys.unlock();
  if (call.deferral != Deferral::kNone) return call.deferral;
  if (!is_write && has_lost_slot()) {
    reply_.rewind(call.reply_start);
    for (size_t i = 0; i < step.run.size(); ++i) refuse_for_lost_slot();
  }
  // Also if it changed nothing: what it saw must be durable before it says so.
  if (is_write && !client_.waiter) hold_until_durable(call.reply_start, step.run.size());

  const resp::Request* first = untimed_.command != nullptr ? untimed_.run.data() : step.run.data();
  untimed_.command = step.command;
  untimed_.run = {first, step.run.data() + step.run.size()};
  if (!is_small) record_untimed();
  return Deferral::kNone;
}

void Session::settle_held_replies() {
  const Log& log = *server_.storage.log();
  const bool is_stuck = log.health() == Log::Health::kStuck;
  const bool is_stalled = gate_.is_stalled;
  const uint64_t released = std::min(log.released_position(), gate_.replicated.load());
  const bool has_resigned = gate_.reign != reign_;
  if (!has_resigned) held_.release(released);
  if (is_stalled || has_resigned) {
    held_.fail_all(
        reply_, "NOREPLICAS The write is not on enough replicas, and may or may not take effect");
  } else if (is_stuck) {
    held_.fail_all(reply_, "MISCONF The write is not on disk, and may or may not take effect: " +
                               log.complaint());
  }
}

std::string_view Session::await_output() {
  for (sendable_output(); !held_.empty(); sendable_output()) {
    const auto settled = std::make_shared<std::promise<void>>();
    const std::future<void> wait = settled->get_future();
    server_.replication.await(held_.first_position(), [settled] { settled->set_value(); });
    wait.wait();
  }
  return output_.view();
}

void Session::consume_output(size_t sent_bytes, size_t kept_bytes) {
  held_.consume(sent_bytes);
  output_.trim(kept_bytes);
  client_.activity.output_bytes.store(output_.size(), kRelaxed);
}

void Session::record_untimed() {
  const CommandRow* command = std::exchange(untimed_.command, nullptr);
  if (command == nullptr) return;
  const int64_t started_nanos = std::exchange(now_nanos_, unix_nanos());
  // The wall clock can step back.
  const int64_t nanos = std::max<int64_t>(now_nanos_ - started_nanos, 0);
  const size_t calls = untimed_.run.size();
  server_.counters.add(command->id, calls, static_cast<uint64_t>(nanos));

  const int64_t threshold = server_.settings.slowlog_threshold_micros.load(kRelaxed);
  const int64_t micros_each = nanos / (1000 * static_cast<int64_t>(calls));
  if (threshold < 0 || micros_each < threshold) return;
  for (const resp::Request& request : untimed_.run) {
    server_.slow_log.add(*command, request.args, client_, micros_each,
                         server_.settings.slowlog_max_entries);
  }
}

void Session::refuse_unknown(resp::Args args) {
  // A web page can make a browser POST commands to a loopback port.
  if (equals_ignoring_case(args[0], "post") || equals_ignoring_case(args[0], "host:")) {
    static std::atomic<UnixMillis> warned_at = 0;
    const UnixMillis now = now_nanos_ / kNanosPerMilli;
    if (now - warned_at.exchange(now) > 60'000) {
      spdlog::warn("Closed {}, which sent HTTP to the Redis port", client_.transport.address);
    }
    client_.closes_after_reply = true;
    return;
  }
  const std::string error = server_.commands.explain_refusal(args);
  equals_ignoring_case(args[0], "exec") ? abort_transaction(error.substr(error.find(' ') + 1))
                                        : refuse(error);
}

void Session::abort_transaction(std::string_view error) {
  client_.transaction.discard();
  reply_.error("EXECABORT Transaction discarded because of: " + std::string(error));
}

void Session::refuse(std::string_view error) {
  client_.transaction.fail();
  reply_.error(error);
}

void Session::enqueue(const CommandRow& command, resp::Args args) {
  if (command.has(kRefusedInMulti)) return refuse("ERR Command not allowed inside a transaction");
  const Status queued = client_.transaction.enqueue(command, args, slot_);
  if (queued) return reply_.status("QUEUED");
  client_.transaction.fail();
  reply_.error(queued.error());
}

}  // namespace winnow
