// What the metrics port reads from the fields of a request.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace winnow::net {

// From an Authorization field: a bearer token, or the password of Basic, which a browser can send.
std::optional<std::string> token_of(std::string_view authorization);

// Whether a Host field is empty, an address, localhost or one of `own_names`. With any other name,
// a web page may have pointed its own domain at loopback to read the answer.
bool names_this_machine(std::string_view host, std::string_view own_names);

// The value of a form's field in a request's target; empty if there is none.
std::string query_value(std::string_view target, std::string_view name);

}  // namespace winnow::net
