// One client's conversation, with no socket: input bytes in, reply bytes out.
// One thread uses it at a time.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/byte_buffer.h"
#include "command/call.h"
#include "command/held_replies.h"
#include "resp/reply_writer.h"
#include "resp/request_parser.h"

namespace winnow {

class Session {
 public:
  enum class Next : uint8_t {
    // All whole requests have run.
    kReadInput,
    // Whole requests may be left: the turn is over, or the client must read its replies first.
    kRun,
    // The next request is long, or its keys are busy. Pass the input to run_long_request(), off the
    // event loop.
    kRunLongRequest,
    // The next request must wait for the disk. Run again after kRetryDelay.
    kRunSoon,
    // The last request waits for another client, or the next one sleeps. Run again once
    // is_wait_over().
    kWait,
    // Send the output, then close.
    kClose,
  };
  static constexpr std::chrono::milliseconds kRetryDelay{1};
  struct Progress {
    size_t consumed;
    Next next;
  };

  Session(ServerState& server, Transport transport);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Lists the client. If there are too many, the output says so and this gives false.
  [[nodiscard]] bool admit();

  // `input` starts with the first byte that no earlier call consumed.
  Progress run(std::string_view input) { return run_batch(input, true); }
  Progress run_long_request(std::string_view input) { return run_batch(input, false); }

  // Transport::wake is called when this turns true, unless that is because of the time.
  bool is_wait_over() const;
  std::chrono::steady_clock::time_point end_of_wait() const {
    return client_.waiter ? client_.waiter->times_out_at() : client_.alarm->deadline();
  }
  // The next run() writes them to the output.
  bool has_pushes() const { return client_.subscriber && client_.subscriber->has_pushes(); }
  // For a client that has gone, so that nothing is popped or queued for it.
  void stop_listening();

  // Whether the output has reached the size at which commands wait.
  bool is_paused() const {
    // With the shared budget used up, it pauses while small replies are still sure to pass.
    constexpr size_t kEarlyPauseBytes = resp::ReplyWriter::kAlwaysAllowedBytes / 2;
    const uint64_t pause_bytes = server_.settings.reply_pause_bytes.load(std::memory_order_relaxed);
    return output_.size() >= pause_bytes ||
           (output_.size() >= kEarlyPauseBytes && !output_.can_reserve(kEarlyPauseBytes));
  }
  // The most input that may wait to run.
  uint64_t max_input_bytes() const;
  // The output that may be sent now. A write's reply is held until the log and the replicas have
  // released it, and becomes an error if they cannot.
  std::string_view sendable_output() {
    if (!held_.empty()) settle_held_replies();
    return held_.sendable();
  }
  // All of it, for a caller that may block until the log has settled it.
  std::string_view await_output();
  void consume_output(size_t sent_bytes, size_t kept_bytes);
  bool has_output() const { return !output_.empty(); }
  // What Replication::await must pass before more output is sendable.
  std::optional<uint64_t> awaited_position() const {
    return held_.empty() ? std::nullopt : std::optional(held_.first_position());
  }

  resp::ReplyWriter& reply() { return reply_; }
  Client& client() { return client_; }

 private:
  // Requests that reach a handler in one call.
  struct Step {
    // Null if the table refused the request.
    const CommandRow* command;
    std::span<const resp::Request> run;
    Key key;
  };

  bool needs_auth() const {
    return !client_.is_authenticated && server_.settings.requirepass.is_set();
  }
  resp::ParseLimits parse_limits() const;
  Progress run_batch(std::string_view input, bool on_event_loop);
  Progress run_requests(std::span<const resp::Request> requests, bool on_event_loop);
  // Gives kReadInput if all of them ran.
  Next run_steps(std::span<Step> steps, bool on_event_loop, int64_t turn_end_nanos,
                 size_t& consumed);
  // In place, since to copy a step that was just written would stall.
  void plan_step(std::span<const resp::Request> requests, const Step* previous, Step& step) const;
  void prefetch(std::span<const Step> steps);
  // It shortens the step to the requests that it has answered.
  Deferral run_step(Step& step, bool on_event_loop);
  // Why a command cannot run just now.
  enum class Obstacle : uint8_t {
    kNone,
    kUnauthenticated,
    kSubscribed,
    kLoading,
    kReplication,
    kSlot,
    kFailingLog
  };
  Obstacle obstacle_to(const Step& step);
  bool passes_gate(const CommandRow& command);
  Slot slot_named_by(const Step& step) const;
  bool is_served(Slot slot, bool is_write) const;
  // For a command that has begun. Its slot has gone to another shard, and its keys may follow.
  bool has_lost_slot() const { return !routes_.has_keys_of(slot_); }
  void refuse_for_lost_slot();
  Deferral refuse_step(const Step& step, Obstacle obstacle);
  bool writes(const CommandRow& command) const {
    return command.has(kWrite) || (command.has(kRunsQueue) && client_.transaction.has_writes());
  }
  Deferral call_handler(Step& step, bool on_event_loop);
  // Writes the reply, if the wait is over.
  bool finish_wait();
  void abandon_wait();
  // If this gives false, nothing else may be written until it has given true.
  bool write_pushes();
  void hold_until_durable(size_t reply_start, size_t replies);
  void settle_held_replies();
  void record_untimed();
  void refuse_unknown(resp::Args args);
  void refuse(std::string_view error);
  void abort_transaction(std::string_view error);
  void enqueue(const CommandRow& command, resp::Args args);

  ServerState& server_;
  const replication::Gate& gate_ = server_.replication.gate();
  const cluster::Routes& routes_ = server_.cluster.routes();
  Client client_;
  ByteBuffer output_;
  resp::ReplyWriter reply_;
  HeldReplies held_{output_};
  resp::RequestParser parser_;
  // The commands that have run since the clock was last read; none if `command` is null.
  Step untimed_{};
  int64_t now_nanos_ = 0;
  // Of lease_nanos(), and no earlier than this batch's input. 0 until a lease needs it.
  int64_t lease_now_ = 0;
  // Whether Activity::turns is odd.
  bool has_turn_ = false;
  // The one in which its held writes were let through.
  uint64_t reign_ = 0;
  // Of the present step, in a cluster.
  Slot slot_ = cluster::kNoSlot;
};

}  // namespace winnow
