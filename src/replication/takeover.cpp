#include "replication/takeover.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "replication/follower.h"
#include "replication/inquiry.h"

namespace winnow::replication {
namespace {

// A server whose answer decides whether filters are degraded is asked again and again for so long.
constexpr Millis kPatience{3000};
constexpr Millis kPatienceIfSure{250};
constexpr Millis kRetryDelay{50};

class Takeover {
 public:
  Takeover(Node& node, std::stop_token task) : node_(node), task_(std::move(task)) {}

  void run() {
    if (node_.role().roster.term == 0) return lead([](Role&) {});
    claim_term_above(0);
    Inquiry inquiry = ask_around();
    const int64_t leases_end = lease_nanos() + (inquiry.wait_millis * kNanosPerMilli);
    if (!inquiry.source.empty()) catch_up(inquiry);
    node_.rest(task_, std::chrono::nanoseconds(leases_end - lease_nanos()));
    require_task();
    // After the next step, another attempt could no longer tell who is further.
    node_.update([&](Role& role) {
      if (role.doubt.empty()) role.doubt = inquiry.doubt;
      inquiry.doubt = role.doubt;
    });
    node_.set_lineage(branched(node_.place().lineage, node_.keyspace.journal().position()));
    if (!inquiry.doubt.empty()) {
      node_.set_mirroring(false);
      spdlog::warn("Degraded {} filters, since {}", node_.degrade_filters(), inquiry.doubt);
    }
    lead([&](Role& role) {
      role.roster = {.term = term_};
      role.is_witness = false;
      role.doubt.clear();
      role.rivals = inquiry.rivals;
      role.former = inquiry.former;
    });
    ++node_.counters.promotions;
  }

 private:
  void require_task() const {
    if (task_.stop_requested()) throw std::runtime_error("the role has changed");
  }

  void claim_term_above(uint64_t seen) {
    node_.update([&](Role& role) { term_ = role.seen_term = std::max(role.seen_term, seen) + 1; });
    answers_.clear();
    tried_.clear();
  }

  void ask(const std::string& address, Millis patience) {
    tried_.insert(address);
    std::optional<Standing> answer;
    try {
      const std::string claim = encode(node_.standing());
      answer = decode<Standing>(node_.dial(address, patience, task_)
                                    ->call({"REPLICATION", "CLAIM", claim}, patience)
                                    .text);
    } catch (const std::runtime_error& error) {
      spdlog::debug("No answer to the claim: {}", error.what());
    }
    if (!answer) return;
    if (!answer->has_accepted) return claim_term_above(answer->role.seen_term);
    answers_.emplace(address, std::move(*answer));
  }

  // The former primary is most likely gone, so it comes last, when its answer may no longer matter.
  Inquiry ask_around() {
    const int64_t deadline = lease_nanos() + (kPatience.count() * kNanosPerMilli);
    while (true) {
      require_task();
      Inquiry inquiry(node_.standing(), answers_);
      const bool could_be_surer = !inquiry.doubt.empty() && inquiry.roster.quorum != 0;
      std::vector<std::string> untried;
      std::ranges::set_difference(inquiry.silent, tried_, std::back_inserter(untried));
      if (!untried.empty()) {
        const bool is_primary_first = untried.front() == inquiry.roster.primary;
        ask(is_primary_first ? untried.back() : untried.front(),
            could_be_surer ? kPatience : kPatienceIfSure);
      } else if (could_be_surer && !inquiry.silent.empty() && lease_nanos() < deadline) {
        node_.rest(task_, kRetryDelay);
        tried_.clear();
      } else {
        return inquiry;
      }
    }
  }

  // Sentinel closes the source's connections when it tells it of the new primary.
  void catch_up(Inquiry& inquiry) {
    constexpr int kAttempts = 3;
    for (int attempt = 1;; ++attempt) {
      try {
        return Follower(node_, task_, inquiry.source).borrow(inquiry.position);
      } catch (const std::runtime_error& error) {
        require_task();
        if (attempt < kAttempts) continue;
        inquiry.doubt = fmt::format("the newest writes could not be fetched: {}", error.what());
        return;
      }
    }
  }

  void lead(const std::function<void(Role&)>& change) {
    node_.set_mirroring(false);
    node_.gate.has_whole_data = true;
    node_.update([&](Role& role) {
      require_task();
      if (!role.is_taking_over) throw std::runtime_error("the role has changed");
      Node::retarget(role, {});
      change(role);
    });
    spdlog::warn("This server is now a primary");
  }

  Node& node_;
  std::stop_token task_;
  uint64_t term_ = 0;
  Answers answers_;
  Addresses tried_;
};

}  // namespace

void take_over(Node& node, const std::stop_token& task) { Takeover(node, task).run(); }

}  // namespace winnow::replication
