#include "cli/table.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "logs/text.h"

namespace kume::cli {
namespace {

// The columns that UTF-8 text takes.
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

}  // namespace

std::string paint(std::string_view text, Style style, bool colour) {
  if (!colour || style == Style::plain) return std::string(text);
  return "\x1b[" + std::to_string(static_cast<int>(style)) + "m" + std::string(text) + "\x1b[0m";
}

std::string_view clipped(std::string_view line, size_t columns) {
  for (size_t at = 0, end = 0, used = 0; at < line.size(); at = end) {
    if (line[at] == '\x1b') {
      end = std::min(line.find('m', at), line.size() - 1) + 1;
      continue;
    }
    for (end = at + 1; end < line.size() && (line[end] & 0xC0) == 0x80;) ++end;
    used += width_of(line.substr(at, end - at));
    if (used > columns) return line.substr(0, at);
  }
  return line;
}

std::vector<std::string> folded(std::string_view line, size_t columns) {
  constexpr size_t kWidestCharacter = 4;
  std::vector<std::string> rows;
  std::string_view style;
  do {
    std::string_view row = clipped(line, std::max(columns, kWidestCharacter));
    const size_t gap = line.substr(0, row.size() + 1).rfind(' ');
    if (row.size() < line.size() && gap != std::string_view::npos && gap > row.size() / 2)
      row = row.substr(0, gap);
    rows.emplace_back(style).append(row);
    if (const size_t code = row.rfind('\x1b'); code != std::string_view::npos)
      style = row.substr(code, row.find('m', code) + 1 - code);
    line.remove_prefix(row.size());
    if (line.starts_with(' ')) line.remove_prefix(1);
  } while (!line.empty());
  return rows;
}

Table::Table(const std::vector<std::string_view>& headings) : widths_(headings.size()), rows_(1) {
  for (const std::string_view heading : headings) {
    to_right_.push_back(heading.starts_with('>'));
    rows_[0].push_back({std::string(heading.substr(to_right_.back() ? 1 : 0)), Style::dim});
  }
}

void Table::add(std::vector<Cell> row) {
  row.resize(widths_.size());
  for (size_t i = 0; i < row.size(); ++i) {
    row[i].text = logs::terminal_safe(row[i].text);  // it may come from another user's supervisor
    widths_[i] = std::max(widths_[i], width_of(row[i].text));
  }
  rows_.push_back(std::move(row));
}

std::vector<std::string> Table::lines(bool colour) const {
  std::vector<std::string> lines;
  for (const std::vector<Cell>& row : rows_) {
    std::string& line = lines.emplace_back();
    line.reserve(lines.front().size());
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
