#include "keeper/attachments.h"

#include <termios.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/environment.h"
#include "logs/colours.h"
#include "os/process_tree.h"

namespace kume::keeper {
namespace {

using Type = Message::Type;

constexpr size_t kMaxUnsent = size_t{1} << 20;  // a client that is further behind misses output

// The terminal is nobody's controlling terminal, so the kernel sends no signal for it. This does, to the
// worker's process group.
void signal_group(const Process& worker, int signal) {
  if (worker.pid > 1 && os::tag_of(worker.pid) == worker.tag) ::killpg(worker.pid, signal);
}

}  // namespace

void Attachments::add(Fd connection) {
  if (!connection || store_.capture() == nullptr) return;
  store_.capture()->observe([this](uint64_t id, std::string_view bytes) { on_output(id, bytes); });
  Client& client = clients_.emplace_back();
  client.connection.emplace(loop_, std::move(connection), [this, &client] { serve(client); });
}

void Attachments::refresh() {
  for (Client& client : clients_) find_workers(client);
  drop_ended();
}

int Attachments::terminal(const Process& worker, const char* stream) const {
  return store_.records().at(process_key(worker.id)).fds.at(stream).get();
}

void Attachments::serve(Client& client) {
  while (const auto message = client.connection->channel.receive()) {
    if (message->type == Type::choose) {
      client.service = message->key;
      client.slot = static_cast<int>(whole_number(message->value).value_or(0));
      find_workers(client);
      show_recent(client);
    } else if (message->type == Type::resize && message->value.size() == sizeof(winsize)) {
      std::memcpy(&client.size.emplace(), message->value.data(), sizeof(winsize));
      resize(client);
    } else if (message->type == Type::bytes && !client.workers.empty()) {
      type(client.workers.back(), message->value);
    }
  }
  send(client);
  drop_ended();
}

void Attachments::find_workers(Client& client) {
  client.workers = store_.processes();
  std::erase_if(client.workers, [&](const Process& each) {
    return each.service != client.service || each.slot != client.slot || each.pid == 0 ||
           ::isatty(terminal(each)) == 0;
  });
  std::ranges::sort(client.workers, {}, &Process::id);
  resize(client);
}

// A debugger has often printed its prompt before anyone attaches. The first message, even if empty, tells the
// client that it is attached.
void Attachments::show_recent(Client& client) {
  if (client.workers.empty()) return;
  const logs::Capture::Recent recent = store_.capture()->recent(client.workers.back().id);
  std::string text;
  for (const std::string& line : recent.lines) {
    logs::append_coloured(text, line, true);
    text += '\n';
  }
  client.connection->channel.send(Type::bytes, {}, text + recent.unfinished);
}

void Attachments::resize(const Client& client) const {
  for (const Process& worker : client.workers) {
    winsize now{};
    if (!client.size || ::ioctl(terminal(worker), TIOCGWINSZ, &now) != 0 ||
        (now.ws_row == client.size->ws_row && now.ws_col == client.size->ws_col))
      continue;
    for (const char* stream : {"out", "err"}) ::ioctl(terminal(worker, stream), TIOCSWINSZ, &*client.size);
    signal_group(worker, SIGWINCH);
  }
}

// As on any terminal, what a program leaves unread is dropped once the kernel's buffer is full.
void Attachments::type(const Process& worker, std::string_view keys) const {
  termios modes{};
  const bool signals = ::tcgetattr(terminal(worker), &modes) == 0 && (modes.c_lflag & ISIG) != 0;
  std::ignore = ::write(terminal(worker), keys.data(), keys.size());
  for (const auto& [key, signal] : {std::pair(VINTR, SIGINT), std::pair(VQUIT, SIGQUIT)}) {
    const cc_t character = modes.c_cc[key];
    if (signals && character != _POSIX_VDISABLE && keys.find(static_cast<char>(character)) != keys.npos)
      signal_group(worker, signal);
  }
}

void Attachments::on_output(uint64_t id, std::string_view bytes) {
  for (Client& client : clients_) {
    if (std::ranges::count(client.workers, id, &Process::id) == 0) continue;
    if (client.unsent.size() < kMaxUnsent) client.unsent += bytes;
    send(client);
  }
}

void Attachments::send(Client& client) {
  Channel& channel = client.connection->channel;
  if (!client.unsent.empty() && !channel.has_backlog())
    channel.send(Type::bytes, {}, std::exchange(client.unsent, {}));
  client.connection->flush();
}

void Attachments::drop_ended() {
  clients_.remove_if([](const Client& client) {
    const Channel& channel = client.connection->channel;
    const bool sent = client.unsent.empty() && !channel.has_backlog();
    return channel.is_broken() || (!client.service.empty() && client.workers.empty() && sent);
  });
}

}  // namespace kume::keeper
