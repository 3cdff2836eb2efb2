#include "cli/table.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

namespace kume::cli {

std::string paint(std::string_view text, Style style, bool colour) {
  if (!colour || style == Style::plain) return std::string(text);
  return "\x1b[" + std::to_string(static_cast<int>(style)) + "m" + std::string(text) + "\x1b[0m";
}

size_t width_of(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; })) return text.size();
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = ::uselocale(utf8);
  const std::string whole(text);
  std::wstring wide(text.size(), 0);
  const size_t count = std::mbstowcs(wide.data(), whole.c_str(), wide.size());
  const int width = count <= wide.size() ? ::wcswidth(wide.data(), count) : -1;
  ::uselocale(before);
  return width < 0 ? text.size() : width;
}

Table::Table(const std::vector<std::string_view>& headings) : widths_(headings.size()), rows_(1) {
  for (const std::string_view heading : headings) {
    to_right_.push_back(heading.starts_with('>'));
    rows_[0].push_back({std::string(heading.substr(to_right_.back() ? 1 : 0)), Style::dim});
  }
}

void Table::add(std::vector<Cell> row) {
  row.resize(widths_.size());
  for (size_t i = 0; i < row.size(); ++i) widths_[i] = std::max(widths_[i], width_of(row[i].text));
  rows_.push_back(std::move(row));
}

std::vector<std::string> Table::lines(bool colour) const {
  std::vector<std::string> lines;
  for (const std::vector<Cell>& row : rows_) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths_[i] == 0) continue;
      const size_t gap = std::max(widths_[i], rows_[0][i].text.size()) - width_of(row[i].text);
      line.append(to_right_[i] ? gap : 0, ' ');
      if (!row[i].text.empty()) line += paint(row[i].text, row[i].style, colour);
      line.append((to_right_[i] ? 0 : gap) + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace kume::cli
