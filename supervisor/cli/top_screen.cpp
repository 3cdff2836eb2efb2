#include "cli/top_screen.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "cli/rows.h"

namespace kume::cli {
namespace {

using api::Command;
using Lines = std::vector<std::string>;

void append(Lines& to, const Lines& from, size_t first, size_t count) {
  first = std::min(first, from.size());
  to.insert(to.end(), from.begin() + first, from.begin() + first + std::min(count, from.size() - first));
}

Lines all_folded(const Lines& lines, size_t columns) {
  Lines rows;
  for (const std::string& line : lines) std::ranges::move(folded(line, columns), std::back_inserter(rows));
  return rows;
}

size_t minus(size_t a, size_t b) { return a - std::min(a, b); }

size_t position(const TopScreen& screen) {
  return screen.service() != nullptr ? screen.service() - screen.cluster.services.data() : 0;
}

Lines service_pane(const TopScreen& screen, size_t room, bool colour) {
  Lines all = service_table(screen.cluster).lines(colour);
  const size_t at = position(screen);
  for (size_t i = 0; i < all.size(); ++i) all[i].insert(0, i == at + 1 ? "> " : "  ");
  Lines pane{all[0]};
  append(pane, all, 1 + minus(at + 1, room), room);
  return pane;
}

// Why workers are down. Where room is short, the first cause and the very last rows stay.
Lines trouble_pane(const api::ServiceStatus& service, size_t room, size_t columns, bool colour) {
  const Lines lines = trouble_lines(service, colour);
  if (lines.empty()) return {};
  Lines rows = all_folded(lines, columns);
  const size_t cause = all_folded({lines[0], lines[1]}, columns).size();
  if (const size_t most = std::max(room, cause); rows.size() > most)
    rows.erase(rows.begin() + cause, rows.end() - (most - cause));
  return rows;
}

// The chosen service's workers, why any are down, and the latest events.
Lines detail_pane(TopScreen& screen, size_t room, size_t columns, bool colour) {
  Table table = worker_table();
  add_workers(table, *screen.service());
  Lines workers = table.lines(colour);
  for (std::string& line : workers) line.insert(0, "  ");
  const Lines trouble = trouble_pane(*screen.service(), room / 2, columns, colour);
  const size_t rows = std::max<size_t>(minus(room, trouble.size() + 2 + room / 4), 1);
  screen.scrolled = std::min(screen.scrolled, minus(workers.size() - 1, rows));
  Lines pane{workers[0]};
  append(pane, workers, 1 + screen.scrolled, rows);
  if (workers.size() - 1 > rows) {
    pane.push_back(paint(fmt::format("  workers {} to {} of {}; PgUp and PgDn show the rest",
                                     screen.scrolled + 1, screen.scrolled + rows, workers.size() - 1),
                         Style::dim, colour));
  }
  append(pane, trouble, 0, trouble.size());
  pane.emplace_back();
  const size_t left = minus(room, pane.size());
  const Lines events = all_folded(screen.events, columns);
  append(pane, events, minus(events.size(), left), left);
  return pane;
}

std::string question(const Command& command) {
  if (command.verb == Command::Verb::scale) return fmt::format("scale {} to 0? y/n", command.services[0]);
  return fmt::format("{} {}? y/n", api::verb_name(command.verb), command.services[0]);
}

}  // namespace

const api::ServiceStatus* TopScreen::service() const {
  for (const api::ServiceStatus& each : cluster.services) {
    if (each.name == chosen) return &each;
  }
  return cluster.services.empty() ? nullptr : cluster.services.data();
}

std::optional<Command> TopScreen::press(const std::string& key, Terminal::Size size) {
  if (auto asked = std::exchange(proposed, std::nullopt))
    return key == "y" || key == "Y" ? asked : std::nullopt;
  const api::ServiceStatus* current = service();
  if (current == nullptr) return std::nullopt;
  const bool up = key == "up" || key == "k";
  const bool down = key == "down" || key == "j";
  if (key == "pageup" || key == "pagedown" || (showing_log && (up || down))) {
    const size_t step = up || down ? 1 : std::max<size_t>(size.rows / 4, 1);
    scrolled = (up || key == "pageup") == showing_log ? scrolled + step : minus(scrolled, step);
  } else if (up || down || key == "home" || key == "end") {
    const size_t last = cluster.services.size() - 1;
    const size_t next =
        up ? minus(position(*this), 1) : (down ? position(*this) + 1 : (key == "home" ? 0 : last));
    if (!showing_log) chosen = cluster.services[std::min(next, last)].name;
    scrolled = showing_log && key == "home" ? log.size() : 0;
  } else if (key == "l" || (key == "escape" && showing_log)) {
    showing_log = !showing_log;
    scrolled = 0;
    log.clear();
  } else if (key == "r") {
    proposed = {.verb = Command::Verb::restart, .services = {current->name}};
  } else if (key == "s") {
    // A service in a crash loop is `failed` too, but still trying.
    const auto trying = [](const api::WorkerStatus& worker) { return worker.pid || worker.retry_in; };
    using enum api::ServiceState;
    const bool idle = (current->state == stopped || current->state == failed || current->state == done) &&
                      std::ranges::none_of(current->workers, trying);
    proposed = {.verb = idle ? Command::Verb::start : Command::Verb::stop, .services = {current->name}};
  } else if (key == "+" || key == "=" || (key == "-" && current->wanted > 0)) {
    Command scale{Command::Verb::scale, {current->name}, false, current->wanted + (key == "-" ? -1 : 1)};
    if (scale.number == 0) return proposed = scale, std::nullopt;
    // The next key may come before the next refresh.
    cluster.services[position(*this)].wanted = scale.number;
    return scale;
  }
  return std::nullopt;
}

Lines TopScreen::lines(Terminal::Size size, bool colour) {
  const std::string title =
      fmt::format("kume {}  pid {}  {}  up {}", cluster.supervisor.version, cluster.supervisor.pid,
                  name_of(cluster.supervisor.state), span_text(cluster.supervisor.uptime));
  const auto notice = [&](const std::string& text) {
    Lines rows = folded(text, size.columns);
    rows.resize(std::clamp<size_t>(size.rows / 4, 1, rows.size()));
    return rows;
  };
  Lines screen = lost.empty() ? Lines{paint(title, Style::bold, colour)}
                              : notice(paint("lost the supervisor: " + lost, Style::red, colour));
  screen.emplace_back();
  Lines foot = notice(proposed ? paint(question(*proposed), Style::inverse, colour) : message);
  foot.push_back(paint(showing_log ? "up/down scroll  l back  r restart  +/- scale  s stop/start  q quit"
                                   : "up/down choose  l logs  r restart  +/- scale  s stop/start  q quit",
                       Style::dim, colour));
  const size_t bottom = minus(size.rows, foot.size());
  const size_t room = minus(bottom, screen.size());
  if (service() != nullptr && showing_log) {
    const size_t rows = minus(room, 1);
    scrolled = std::min(scrolled, minus(log.size(), rows));
    screen.push_back(paint("log of " + service()->name + (scrolled > 0 ? " (End follows it again)" : ""),
                           Style::dim, colour));
    append(screen, log, minus(log.size(), rows + scrolled), rows);
  } else if (service() != nullptr) {
    append(screen, service_pane(*this, std::max<size_t>(room / 3, 1), colour), 0, room);
    screen.emplace_back();
    append(screen, detail_pane(*this, minus(bottom, screen.size()), size.columns, colour), 0, room);
  }
  screen.resize(bottom);
  append(screen, foot, 0, foot.size());
  return screen;
}

}  // namespace kume::cli
