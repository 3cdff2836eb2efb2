#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kume {

// "a, b" gives {"a", "b"}.
template <size_t kCount>
constexpr std::array<std::string_view, kCount> split_enumerators(std::string_view list) {
  std::array<std::string_view, kCount> names;
  for (std::string_view& name : names) {
    list.remove_prefix(list.find_first_not_of(", "));
    name = list.substr(0, list.find(','));
    list.remove_prefix(name.size());
  }
  return names;
}

}  // namespace kume

// Declares an enum class whose enumerators are also its spelling in JSON and logs, so renaming one changes
// a format. `name_of(value)` gives one name, and `names_of(Name{})` all of them, in order.
#define KUME_NAMED_ENUM(Name, ...)                                                      \
  enum class Name { __VA_ARGS__ };                                                      \
  inline constexpr auto k##Name##Names =                                                \
      kume::split_enumerators<std::ranges::count(#__VA_ARGS__, ',') + 1>(#__VA_ARGS__); \
  constexpr const auto& names_of(Name) { return k##Name##Names; }                       \
  constexpr std::string_view name_of(Name value) { return k##Name##Names[static_cast<size_t>(value)]; }
