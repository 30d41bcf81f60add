// Prints the lines of standard input that the filter in an exported file may hold.
#include <winnow/exported_filter.h>

#include <iostream>
#include <string>

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const auto filter = winnow::ExportedFilter::open(argc > 1 ? argv[1] : "");
  if (!filter) std::cerr << filter.error().message << '\n';
  for (std::string line; filter && std::getline(std::cin, line);) {
    if (filter->contains(line)) std::cout << line << '\n';
  }
  return filter ? 0 : 1;
}
