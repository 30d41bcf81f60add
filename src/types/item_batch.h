// The items of a kItemBatch call as one list, and the way back from their answers to replies.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <span>
#include <string_view>

#include "command/call.h"

namespace winnow {

// One answer an item, on the stack for a usual batch, and not initialised.
template <class T>
class Answers {
 public:
  explicit Answers(size_t count) : values_(count, boost::container::default_init) {}
  std::span<T> span() { return {values_.data(), values_.size()}; }

 private:
  boost::container::small_vector<T, 1024> values_;
};

class ItemBatch {
 public:
  // A request's items start at `first_item`. With `as_arrays`, each request gets an array reply;
  // without, each has one item and gets its answer bare.
  ItemBatch(const Call& call, size_t first_item, bool as_arrays)
      : run_(call.run), first_item_(first_item), as_arrays_(as_arrays) {
    if (run_.size() == 1) {
      items_ = call.args.subspan(first_item);
      return;
    }
    for (const resp::Request& request : run_) {
      if (as_arrays) {
        gathered_.insert(gathered_.end(), request.args.data() + first_item,
                         request.args.data() + request.args.size());
      } else {
        gathered_.push_back(request.args[first_item]);
      }
    }
    items_ = {gathered_.data(), gathered_.size()};
  }
  ItemBatch(const ItemBatch&) = delete;
  ItemBatch& operator=(const ItemBatch&) = delete;
  ~ItemBatch() = default;

  resp::Args items() const { return items_; }

  // `write` gets a span of answers and writes one reply for each.
  template <class T, class Write>
  void reply(resp::ReplyWriter& writer, std::span<const T> answers, Write write) const {
    if (!as_arrays_) return write(answers);
    for (const resp::Request& request : run_) {
      const size_t count = request.args.size() - first_item_;
      writer.array(count);
      write(answers.first(count));
      answers = answers.subspan(count);
    }
  }

 private:
  std::span<const resp::Request> run_;
  size_t first_item_;
  bool as_arrays_;
  boost::container::small_vector<std::string_view, 1024> gathered_;
  resp::Args items_;
};

}  // namespace winnow
