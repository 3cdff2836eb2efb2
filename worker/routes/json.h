#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "http/reply.h"

namespace kume::routes {

// A required string in a request's JSON object.
struct Field {
  std::string_view name;
  bool (*valid)(std::string_view);
  std::string_view rule;  // what `valid` asks for
};

// The fields' values, in order. Otherwise it has answered 400, naming the field and what is wrong with it.
std::optional<std::vector<std::string>> read_fields(const http::Request& request, const http::Reply& reply,
                                                    std::initializer_list<Field> fields);

// `{"NAME":"VALUE"}`
std::string json_object(std::string_view name, std::string_view value);

}  // namespace kume::routes
