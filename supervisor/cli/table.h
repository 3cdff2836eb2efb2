#pragma once

#include <string>
#include <string_view>
#include <vector>

// Aligned text for a terminal. The text given must be safe for one already.
namespace kume::cli {

// The values are the terminal's codes.
enum class Style { plain = 0, bold = 1, dim = 2, inverse = 7, red = 31, green = 32, yellow = 33 };

std::string paint(std::string_view text, Style style, bool colour);

// As much of the line as fits. Both of these take no room for the codes of `paint`.
std::string_view clipped(std::string_view line, size_t columns);
// The whole line, broken between words where it can be. A style goes on in the next row.
std::vector<std::string> folded(std::string_view line, size_t columns);

struct Cell {
  std::string text;
  Style style = Style::plain;
};

class Table {
 public:
  // A heading that starts with `>` is for a column that is aligned to the right.
  explicit Table(const std::vector<std::string_view>& headings);
  void add(std::vector<Cell> row);
  // The headings, then each row. A column that is empty in every row is left out.
  std::vector<std::string> lines(bool colour) const;

 private:
  std::vector<bool> to_right_;
  std::vector<size_t> widths_;  // of the rows
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace kume::cli
