#pragma once

#include <algorithm>
#include <boost/json/value.hpp>

#include "api/status.h"
#include "common/exit_status.h"
#include "logs/timestamp.h"
#include "logs/words.h"
#include "net/json_writer.h"

// JSON for any struct that lists its members in `fields`, as those of status.h do.
namespace kume::api {

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

// Writes a struct that has `fields`, or any type that such a field may have.
struct Writer {
  bool full = true;
  net::JsonWriter out;

  void operator()(std::string_view name, const auto& value) {
    out.key(name);
    write(value);
  }
  void full_only(std::string_view name, const auto& value) {
    if (full) (*this)(name, value);
  }

  template <class T>
  void write(const T& value) {
    if constexpr (kIs<T, std::optional>) {
      value ? write(*value) : write(std::nullopt);
    } else if constexpr (kIs<T, std::vector>) {
      out.open('[');
      for (const auto& item : value) write(item);
      out.close(']');
    } else if constexpr (kIs<T, std::map>) {
      out.open('{');
      for (const auto& [name, item] : value) (*this)(name, item);
      out.close('}');
    } else if constexpr (requires { T::fields(value, *this); }) {
      out.open('{');
      T::fields(value, *this);
      out.close('}');
    } else if constexpr (std::same_as<T, ExitStatus>) {
      out.value(static_cast<int>(value));
    } else if constexpr (std::is_enum_v<T>) {
      out.value(name_of(value));
    } else if constexpr (std::same_as<T, Duration>) {
      out.value(seconds(value));
    } else if constexpr (std::same_as<T, Milliseconds>) {
      out.value(value.count());
    } else if constexpr (std::same_as<T, WallTime>) {
      out.value(logs::stamp(value));
    } else {
      out.value(value);
    }
  }
};

std::string to_json(const auto& value, bool full = true) {
  Writer writer{full};
  writer.write(value);
  return writer.out.line();
}

// The reverse of Writer. Boost.JSON throws if a value has the wrong type.
struct Reader {
  const boost::json::value& source;
  bool terminal_safe = false;

  void operator()(std::string_view name, auto& value) const {
    const boost::json::value* member = source.as_object().if_contains(name);
    if (member != nullptr && !member->is_null()) Reader{*member, terminal_safe}.read(value);
  }
  void full_only(std::string_view name, auto& value) const { (*this)(name, value); }

  template <class T>
  void read(T& value) const {
    if constexpr (kIs<T, std::optional>) {
      read(value.emplace());
    } else if constexpr (kIs<T, std::vector>) {
      value.reserve(source.as_array().size());
      for (const boost::json::value& item : source.as_array())
        Reader{item, terminal_safe}.read(value.emplace_back());
    } else if constexpr (kIs<T, std::map>) {
      for (const auto& item : source.as_object()) (*this)(item.key(), value[item.key()]);
    } else if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else if constexpr (std::same_as<T, ExitStatus>) {
      value = static_cast<ExitStatus>(source.to_number<int>());
    } else if constexpr (std::is_enum_v<T>) {
      value = logs::from_word<T>(names_of(value), source.as_string()).value_or(T::unknown);
    } else if constexpr (std::same_as<T, Duration>) {
      value = std::chrono::round<Duration>(
          std::chrono::duration<double>(std::clamp(source.to_number<double>(), 0.0, 1e9)));
    } else if constexpr (std::same_as<T, Milliseconds>) {
      value = Milliseconds(source.to_number<double>());
    } else if constexpr (std::same_as<T, WallTime>) {
      value = logs::parse_stamp(source.as_string()).value_or(WallTime{});
    } else if constexpr (std::same_as<T, std::string>) {
      value = terminal_safe ? logs::terminal_safe(source.as_string()) : std::string(source.as_string());
    } else if constexpr (std::same_as<T, bool>) {
      value = source.as_bool();
    } else {
      value = source.to_number<T>();
    }
  }
};

template <class T>
T from_json(const boost::json::value& source, bool terminal_safe = false) {
  T value{};
  Reader{source, terminal_safe}.read(value);
  return value;
}

}  // namespace kume::api
