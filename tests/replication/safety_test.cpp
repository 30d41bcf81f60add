// The rules of leases and of promotion, against exact models.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <vector>

#include "replication/in_sync_set.h"
#include "replication/inquiry.h"
#include "support/random.h"

namespace winnow::replication {
namespace {

using test::Random;

// A journal as the branch that wrote each byte.
struct History {
  Lineage lineage;
  std::vector<uint64_t> writers;

  Place place() const { return {lineage, writers.size()}; }
};

TEST(Lineage, TellsExactlyWhereTwoHistoriesPart) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    std::vector<History> all{{branched({}, 0), {}}};
    while (all.size() < 12) {
      // A replica gets some of its primary's journal, and may then lead.
      History next = all[random.below(all.size())];
      next.writers.resize(random.below(next.writers.size() + 1));
      if (random.below(3) != 0) {
        next.lineage = branched(next.lineage, next.writers.size());
        next.writers.resize(next.writers.size() + random.below(4), next.lineage.back().id);
      }
      for (const History& other : all) {
        const auto same =
            std::ranges::mismatch(next.writers, other.writers).in1 - next.writers.begin();
        ASSERT_EQ(shared_position(next.place(), other.place()), same) << seed;
      }
      all.push_back(next);
    }
    EXPECT_EQ(shared_position(all.back().place(), {branched({}, 0)}), std::nullopt);
  }
}

// A primary and replicas that each go at a pace of their own, and stop and start.
class LeaseModel {
 public:
  static constexpr int64_t kLease = 100;

  explicit LeaseModel(uint64_t seed) : random_(seed), required_(seed % 3) {
    set_.lead({.required = required_, .lease_nanos = kLease, .counted = {"0", "1", "2"}}, {}, 0);
    for (int number = 0; Follower& follower : followers_) {
      const std::string name = std::to_string(number++);
      follower.link = set_.connect(name, name, [] {}, now_);
    }
  }

  void step() {
    set_.expire(++now_);
    if (gate_.writes_until > now_ && random_.below(2) == 0) write();
    for (Follower& follower : followers_) {
      if (random_.below(300) == 0) follower.pace = random_.pick<uint64_t>({1, 1, 1, 2, 30, 9999});
      if (random_.below(follower.pace) == 0) pull(follower);
    }
  }

  void check() const {
    ASSERT_TRUE(waiting_.empty() || now_ - waiting_.front() <= kLease);
    size_t holders = 0;
    size_t promises = 0;
    for (const Follower& follower : followers_) {
      ASSERT_TRUE(follower.lease_until <= now_ || follower.position >= acknowledged_);
      holders += follower.position >= acknowledged_ ? 1 : 0;
      promises += follower.heard_at + kLease > now_ ? 1 : 0;
    }
    ASSERT_GE(holders, required_);
    ASSERT_TRUE(gate_.reads_until <= now_ || promises >= required_);
  }

  uint64_t acknowledged() const { return acknowledged_; }

 private:
  struct Follower {
    uint64_t link = 0;
    uint64_t pace = 1;
    uint64_t position = 0;
    int64_t heard_at = 0;
    int64_t lease_until = 0;
  };

  void write() {
    journal_.advance(1);
    waiting_.push_back(now_);
    set_.await(journal_.position(), [this, position = journal_.position()] {
      waiting_.pop_front();
      if (gate_.replicated >= position) acknowledged_ = std::max(acknowledged_, position);
    });
  }

  void pull(Follower& follower) {
    const uint64_t end = journal_.position();
    set_.report(follower.link,
                {follower.position, end, end - follower.position < 20, true, follower.heard_at},
                now_);
    follower.lease_until =
        std::max(follower.lease_until, set_.verdict_on(follower.link, now_).lease_until);
    follower.position = std::min(end, follower.position + random_.below(4));
    follower.heard_at = now_;
  }

  Random random_;
  size_t required_;
  int64_t now_ = 1;
  Gate gate_;
  Journal journal_;
  InSyncSet set_{gate_, journal_};
  std::array<Follower, 3> followers_;
  std::deque<int64_t> waiting_;
  uint64_t acknowledged_ = 0;
};

TEST(InSyncSet, ALeaseHolderHasEachAcknowledgedWriteAndNoWriteWaitsLongerThanALease) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    LeaseModel model(seed);
    for (int step = 0; step < 5000; ++step) {
      model.step();
      ASSERT_NO_FATAL_FAILURE(model.check());
    }
    EXPECT_GT(model.acknowledged(), 100U);
  }
}

// Writes up to kAcknowledged are on the primary "p" and on a quorum of the replicas "0", "1", ...
struct Group {
  static constexpr uint64_t kAcknowledged = 50;

  explicit Group(Random& random)
      : quorum(1 + random.below(2)), size((2 * quorum) - 1 + random.below(3)) {
    Standing standing;
    standing.role.roster = {.term = 4, .version = 9, .quorum = quorum, .lease_millis = 100};
    for (uint64_t i = 0; i < size; ++i) standing.role.roster.replicas.insert(std::to_string(i));
    standing.place = {branched({}, 0), 99};
    standing.yields = true;
    standing.promise_millis = 30;
    servers["p"] = standing;
    standing.role.primary = standing.role.roster.primary = "p";
    standing.role.is_witness = true;
    const uint64_t first_holder = random.below(size);
    for (uint64_t i = 0; i < size; ++i) {
      standing.role.address = std::to_string((first_holder + i) % size);
      standing.place.position = (i < quorum ? kAcknowledged : 0) + random.below(kAcknowledged);
      servers[standing.role.address] = standing;
    }
  }

  uint64_t quorum;
  uint64_t size;
  Answers servers;
};

TEST(Inquiry, IsSureOnlyWithEveryAcknowledgedWriteAndAlwaysAfterASingleFailure) {
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Group group(random);
    Answers answers = group.servers;
    size_t failures = 0;
    for (auto& [address, standing] : answers) {
      if (address == "p" || random.below(8) != 0) continue;
      ++failures;
      standing.role.is_witness = false;
      standing.place.position = random.below(standing.place.position + 1);
    }
    const Standing own = answers.extract("0").mapped();
    const size_t silent = std::erase_if(answers, [&](const auto&) { return random.below(3) == 0; });
    const Inquiry inquiry(own, answers);
    const uint64_t position =
        inquiry.source.empty() ? own.place.position : answers.at(inquiry.source).place.position;
    ASSERT_TRUE(!inquiry.doubt.empty() || position >= Group::kAcknowledged);
    // A sole replica that has lost its disk may also have forgotten that it led.
    const bool has_forgotten = group.size == 1 && failures == 1;
    ASSERT_TRUE(inquiry.doubt.empty() || failures + silent > 1 || has_forgotten) << inquiry.doubt;

    Role promoted;
    promoted.former = inquiry.former;
    ASSERT_EQ(promoted.has_rivals(), !answers.contains("p") && silent > group.quorum);
    ASSERT_GE(inquiry.wait_millis, answers.contains("p") ? 0 : 30);
  }
}

TEST(Inquiry, OneThatMayHaveLedSinceMustAnswer) {
  Random random(1);
  Answers answers = Group(random).servers;
  const Standing own = answers.extract("0").mapped();
  answers.at("p").role.claimants["q"] = 4;
  EXPECT_EQ(Inquiry(own, answers).doubt, "");
  answers.at("p").role.claimants["q"] = 5;
  EXPECT_EQ(Inquiry(own, answers).doubt, "q may have led since, and did not answer");
  EXPECT_EQ(Inquiry(own, answers).rivals, Addresses{"q"});
}

}  // namespace
}  // namespace winnow::replication
