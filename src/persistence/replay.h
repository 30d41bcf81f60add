// Applies records to a keyspace that no client is changing, though some may read it. Nothing
// expires meanwhile.
#pragma once

#include <cstdint>
#include <string_view>

#include "keyspace/key_access.h"

namespace winnow {

class Replayer {
 public:
  enum class Base : uint8_t {
    // The keyspace is as it was when the records were made.
    kExact,
    // A KeyWalk saved it, so a key that was removed later may be missing already.
    kWalked,
    // Earlier records may be lost. What cannot be applied is passed over, and a lost value gets
    // its type's stand-in.
    kDamaged,
  };

  Replayer(Keyspace& keyspace, ValueTypes types) : keyspace_(keyspace), types_(types) {}

  Status apply(std::string_view records, Base base);
  // Applies a primary's units at one stroke, and commits them to a journal that is mirroring. After
  // an error the keys are in no state that any position describes.
  Status mirror(const Journal::Block& units);
  // Applies what another shard's KeyWalk saved, and its changes, and commits them as they are. The
  // ledger says that it is importing, and only keys of `slots` are taken.
  Status import(std::string_view records, const SlotSet& slots);
  // For bytes that may be wrong anywhere: gives stand-ins to the values that they seem to name.
  void guess_lost_values(std::string_view bytes);
  enum class Doubted : uint8_t { kAll, kThoseThatClaimToBeUpToDate };
  // Gives how many values show it.
  uint64_t degrade(Doubted doubted);

 private:
  Status lock_and_apply(const Record& record, Base base);
  Status apply_record(Record record, Base base, KeyAccess& keys);
  static Status apply_to_entry(Record& record, Key key, Entry& entry, KeyAccess& keys);
  Status create(Record& record, Key key, KeyAccess& keys);
  Status derive(ByteReader body, Key key, KeyAccess& keys);
  Result<OwnedValue> read_header(ByteReader& body, Deadline& deadline, MemoryBudget& budget) const;
  const ValueType* type_at(std::string_view name) const;
  void stand_in_for(Record record);
  void stand_in(std::string_view name, const ValueType* type);
  Result<const ValueType*> read_type(ByteReader& body) const;

  Keyspace& keyspace_;
  ValueTypes types_;
};

}  // namespace winnow
