#include "cluster/export.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "replication/frame_stream.h"

namespace winnow::cluster {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20U;
// While writers wait, batches are smaller. The last one is sent during the freeze.
constexpr size_t kSmallBatchBytes = size_t{128} << 10U;
constexpr Millis kConnectPatience{2000};
// The target may have to remove what an earlier attempt left, or to wait for a replica.
constexpr Millis kPatience{30'000};
constexpr Millis kPatienceInPause{5000};
// The target gives up a link that is silent for much longer.
constexpr int64_t kMaxSilentNanos = 1000 * kNanosPerMilli;
// No batch is begun once writers have waited so long.
constexpr Millis kMaxHold{15};
constexpr Millis kLongestRespite{64};
constexpr Millis kShortestRespite{2};

class Export {
 public:
  Export(Member& member, Move move) : member_(member), move_(std::move(move)) {}
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export() { member_.hold_writes({}); }

  void run() {
    if ((move_.slots & ~member_.view().ledger.held).any())
      throw std::runtime_error("the source lacks the keys of these slots");
    member_.figures.sent_bytes = 0;
    member_.save_map();
    node_.storage.keep_backlog();
    log_ = node_.storage.backlog().seek(node_.storage.backlog().end());
    if (!log_) throw std::runtime_error("the source has no log to read just now");
    position_ = log_->origin();
    node_.storage.walk_slots(move_.slots, [&](KeyWalk& walk) { copy(walk); });
    catch_up();
    // So that slots are not frozen while it is known that nothing could lift the freeze.
    member_.refresh();
    catch_up();
    stop_writers();
    freeze();
    member_.change_map([&](SlotMap& map) {
      // The change may have been made, and its answer lost.
      const Shard* target = map.find(move_.to);
      if (target != nullptr && (move_.slots & ~target->slots).none()) return;
      if (!map.has_move(move_.id)) throw std::runtime_error(kAborted);
      map.find(move_.from)->slots &= ~move_.slots;
      map.find(move_.to)->slots |= move_.slots;
      map.move.reset();
    });
  }

 private:
  std::shared_ptr<const SlotMap> require_mandate() const {
    if (member_.stop.stop_requested()) throw std::runtime_error("the source is stopping");
    if (node_.gate.reign != reign_) throw std::runtime_error("the source no longer leads");
    auto map = member_.view().map;
    if (!map->has_move(move_.id)) throw std::runtime_error(kAborted);
    return map;
  }

  void copy(KeyWalk& walk) {
    start_ = walk.start();
    target_ = node_.dial(require_mandate()->find(move_.to)->primary, kConnectPatience,
                         member_.stop.get_token());
    send("BEGIN", std::to_string(move_.id));
    int64_t turn_start_nanos = steady_nanos();
    for (bool has_more = true; has_more;) {
      has_more = walk.save_some(pending_);
      if (pending_.size() >= kBatchBytes || !has_more || is_silent()) flush();
      if (steady_nanos() - turn_start_nanos < kNanosPerMilli) continue;
      // For an event loop on the same core. After each step, it would leave the copy no time.
      std::this_thread::yield();
      turn_start_nanos = steady_nanos();
    }
  }

  bool is_silent() const { return steady_nanos() - sent_at_ > kMaxSilentNanos; }

  void send(std::string_view step, std::string_view bytes) {
    require_mandate();
    target_->call({"CLUSTER", "IMPORT", step, bytes}, patience_);
    member_.figures.sent_bytes += bytes.size();
    sent_at_ = steady_nanos();
  }

  // One unit of the log may hold a whole large value, so this cuts it between records.
  void flush() {
    std::string_view rest = pending_;
    do {
      ByteReader in(rest);
      while (rest.size() - in.rest().size() < kBatchBytes && !in.rest().empty()) read_record(in);
      send("RECORDS", rest.substr(0, rest.size() - in.rest().size()));
      rest = in.rest();
    } while (!rest.empty());
    pending_.clear();
  }

  void pick_records(std::string_view units) {
    const uint64_t first = std::exchange(position_, position_ + units.size());
    if (first < start_) units.remove_prefix(std::min<uint64_t>(start_ - first, units.size()));
    for (ByteReader in(units); !in.rest().empty();) {
      const std::string_view rest = in.rest();
      const auto record = read_record(in);
      if (!record) throw std::runtime_error("the source's log has a record that is cut short");
      if (record->kind == RecordKind::kEraseAll) throw std::runtime_error("the source was flushed");
      if (record->has_key() && move_.slots[slot_of(record->key)])
        pending_ += rest.substr(0, rest.size() - in.rest().size());
    }
  }

  void read_log(size_t most_bytes) {
    if (log_->unread_bytes() == 0) {
      require_mandate();
      node_.require_logged();
    }
    frames_.take(log_->read(most_bytes), [&](const std::string& units) { pick_records(units); });
  }

  // Reads the log up to all that is committed now, and leaves less than a batch unsent. False if
  // the time was up first.
  bool forward(size_t batch_bytes, int64_t until_nanos = INT64_MAX) {
    const uint64_t end = node_.keyspace.journal().position();
    while (position_ < end) {
      if (steady_nanos() > until_nanos) return false;
      read_log(batch_bytes);
      if (pending_.size() >= batch_bytes || is_silent()) flush();
    }
    return true;
  }

  // For as long as it gains on the writers.
  void catch_up() {
    for (uint64_t last_bytes = UINT64_MAX;;) {
      const uint64_t before = position_;
      forward(kBatchBytes);
      if (pending_.size() >= kSmallBatchBytes) flush();
      const uint64_t bytes = position_ - before;
      if (bytes <= kSmallBatchBytes || bytes > std::exchange(last_bytes, bytes) / 8 * 7) return;
    }
  }

  // Writers wait for a few milliseconds at a time, and get ever shorter turns in between.
  void stop_writers() {
    patience_ = kPatienceInPause;
    for (Millis respite = kLongestRespite / 4;; respite = std::max(respite / 2, kShortestRespite)) {
      require_mandate();
      member_.hold_writes(move_.slots);
      const int64_t until_nanos = steady_nanos() + (kMaxHold.count() * kNanosPerMilli);
      const bool is_quiet = member_.await_writes(move_.slots, kMaxHold);
      if (is_quiet && forward(kSmallBatchBytes, until_nanos) && is_in_time(until_nanos)) return;
      member_.hold_writes({});
      std::this_thread::sleep_for(is_quiet ? respite : kLongestRespite);
      if (!is_quiet) catch_up();
    }
  }

  // After a slow batch it tries again, but on a slow disk every try would be late.
  bool is_in_time(int64_t until_nanos) {
    constexpr int kMaxLateTries = 8;
    return steady_nanos() <= until_nanos || ++late_tries_ > kMaxLateTries;
  }

  // The replicas get the freeze while the target gets the last records.
  void freeze() {
    member_.change_ledger([&](Ledger& ledger) {
      if (ledger.phase != Ledger::Phase::kIdle)
        throw std::runtime_error("the source has yet to end an earlier move");
      ledger.enter(Ledger::Phase::kFrozen, move_.id, move_.slots);
    });
    const uint64_t frozen_at = node_.keyspace.journal().position();
    // A flush or a degradation names no slot, so nothing has held it back.
    while (position_ < frozen_at) read_log(kBatchBytes);
    send("END", pending_);
    const auto settled = std::make_shared<std::promise<void>>();
    node_.replicas.await(frozen_at, [settled] { settled->set_value(); });
    const std::future<void> verdict = settled->get_future();
    while (verdict.wait_for(kMaxHold) != std::future_status::ready) require_mandate();
    const bool is_replicated = node_.gate.replicated >= frozen_at;
    require_mandate();
    if (!is_replicated) throw std::runtime_error("the freeze is not on enough replicas");
  }

  Member& member_;
  replication::Node& node_ = member_.node;
  const Move move_;
  const uint64_t reign_ = node_.gate.reign;
  std::unique_ptr<replication::Peer> target_;
  Millis patience_ = kPatience;
  int64_t sent_at_ = 0;
  std::unique_ptr<Backlog::Cursor> log_;
  replication::FrameStream frames_;
  // Of the journal: where the copy began, and up to where the log is read.
  uint64_t start_ = 0;
  uint64_t position_ = 0;
  // Whole records that are yet to be sent.
  std::string pending_;
  int late_tries_ = 0;
};

}  // namespace

void export_slots(Member& member, const Move& move) { Export(member, move).run(); }

}  // namespace winnow::cluster
