// Where items come from: a file, standard input, or the output of a command. A failure throws
// std::runtime_error.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/descriptor.h"
#include "cli/tasks.h"

namespace winnow::cli {

class Input {
 public:
  // Of a new filter, where the items cannot be counted first.
  static constexpr uint64_t kCapacityForAPipe = 1'000'000;

  // It opens the task's file, or starts its command.
  explicit Input(const Task& task);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  // Ends a command that still runs.
  ~Input();

  int descriptor() const { return descriptor_.get(); }
  const std::string& name() const { return name_; }
  bool is_regular_file() const;
  // 0 unless it is a regular file.
  uint64_t size() const;
  // Room for a regular file's items, and some more.
  uint64_t capacity_for_items() const;
  // After the last item. It throws unless a command has succeeded.
  void finish();

 private:
  int open_for(const Task& task);

  std::string name_;
  pid_t command_ = 0;
  Descriptor descriptor_;
};

}  // namespace winnow::cli
