#pragma once

#include <boost/describe.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11/algorithm.hpp>

#include "common/fd.h"
#include "common/result.h"
#include "config/spec.h"

// Names the fields of a struct that is saved. It does not compile unless it names them all.
#define KUME_SAVED(Type, ...)                    \
  BOOST_DESCRIBE_STRUCT(Type, (), (__VA_ARGS__)) \
  inline void has_only_saved_fields(Type& whole) { [[maybe_unused]] auto& [__VA_ARGS__] = whole; }

// Saved structs to JSON and back. A missing field keeps its default and an unknown one is ignored, so adding
// a field needs no new format version. A variant's alternatives go by position: add at the end.
namespace kume::config {
BOOST_DESCRIBE_ENUM(LogFormat, text, json, raw)
KUME_SAVED(Logs, dir, files, console, format, max_size, keep)
}  // namespace kume::config

namespace kume::keeper::codec {

namespace json = boost::json;

template <class T, class Visit>
void for_each_field(const Visit& visit) {
  boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(visit);
}

template <class T>
const char* enumerator_name(T value) {
  const char* name = boost::describe::enum_to_string(value, nullptr);
  if (name == nullptr) throw std::logic_error("an enumerator is missing from the saved format");
  return name;
}

template <class T>
T from_name(const std::string& name) {
  T value{};
  if constexpr (std::is_enum_v<T>) {
    if (!boost::describe::enum_from_string(name.c_str(), value))
      throw std::invalid_argument("unknown name " + name);
  } else if constexpr (std::is_same_v<T, int>) {
    value = std::stoi(name);
  } else {
    value = name;
  }
  return value;
}

template <class T>
std::string to_name(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return enumerator_name(value);
  } else {
    return fmt::format("{}", value);
  }
}

template <class T>
void write(json::value& out, const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    out = value;
  } else if constexpr (std::is_enum_v<T>) {
    out = enumerator_name(value);
  } else if constexpr (requires { value.time_since_epoch(); }) {
    write(out, value.time_since_epoch());
  } else if constexpr (requires { value.count(); }) {
    out = std::chrono::nanoseconds(value).count();
  } else if constexpr (requires { value.has_value(); }) {
    if (value) write(out, *value);
  } else if constexpr (requires { value.index(); }) {
    auto& pair = out.emplace_array() = {value.index(), nullptr};
    std::visit([&](const auto& held) { write(pair[1], held); }, value);
  } else if constexpr (requires { typename T::mapped_type; }) {
    auto& object = out.emplace_object();
    for (const auto& [key, item] : value) write(object[to_name(key)], item);
  } else if constexpr (requires { value.begin(); }) {
    auto& array = out.emplace_array();
    for (const auto& item : value) write(array.emplace_back(nullptr), item);
  } else if constexpr (std::is_empty_v<T> || std::is_same_v<T, Fd>) {
    out.emplace_object();  // an fd travels beside the JSON
  } else {
    auto& object = out.emplace_object();
    for_each_field<T>([&](auto field) { write(object[field.name], value.*field.pointer); });
  }
}

// Throws if the JSON has another shape.
template <class T>
void read(const json::value& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = in.as_bool();
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = in.to_number<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    value.assign(in.as_string().data(), in.as_string().size());
  } else if constexpr (std::is_enum_v<T>) {
    value = from_name<T>(in.as_string().c_str());
  } else if constexpr (requires { value.time_since_epoch(); }) {
    value = T(std::chrono::nanoseconds(in.to_number<int64_t>()));
  } else if constexpr (requires { value.count(); }) {
    value = std::chrono::nanoseconds(in.to_number<int64_t>());
  } else if constexpr (requires { value.has_value(); }) {
    if (!in.is_null()) read(in, value.emplace());
  } else if constexpr (requires { value.index(); }) {
    const auto index = in.at(0).to_number<size_t>();
    if (index >= std::variant_size_v<T>) throw std::invalid_argument("unknown alternative");
    boost::mp11::mp_with_index<std::variant_size_v<T>>(
        index, [&](auto position) { read(in.at(1), value.template emplace<position>()); });
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& entry : in.as_object())
      read(entry.value(), value[from_name<typename T::key_type>(entry.key())]);
  } else if constexpr (requires { value.begin(); }) {
    for (const json::value& item : in.as_array()) {
      typename T::value_type each{};
      read(item, each);
      value.insert(value.end(), std::move(each));
    }
  } else if constexpr (!std::is_empty_v<T> && !std::is_same_v<T, Fd>) {
    for_each_field<T>([&](auto field) {
      if (const json::value* item = in.as_object().if_contains(field.name)) read(*item, value.*field.pointer);
    });
  }
}

template <class T>
std::string encode(const T& value) {
  json::value out;
  write(out, value);
  return json::serialize(out);
}

// Throws if it is not JSON.
inline json::value parse(std::string_view text) {
  json::parse_options options;
  options.allow_invalid_utf8 = true;  // paths, variables and output are any bytes
  return json::parse({text.data(), text.size()}, {}, options);
}

template <class T>
Result<T> decode(std::string_view text) {
  try {
    T value{};
    read(parse(text), value);
    return value;
  } catch (const std::exception& failure) {
    return Error{failure.what()};
  }
}

}  // namespace kume::keeper::codec
