#pragma once

#include <sys/ioctl.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "keeper/connection.h"
#include "keeper/record_store.h"

namespace kume::keeper {

// Serves the connections from `attach`. Each is shown what the workers of one slot write, and types on the
// terminal of the newest.
class Attachments {
 public:
  Attachments(EventLoop& loop, RecordStore& store) : loop_(loop), store_(store) {}

  void add(Fd connection);
  // Call it when the records have changed. It ends the connections whose slot has no worker left.
  void refresh();

 private:
  struct Client {
    std::optional<Connection> connection;
    std::string service;  // empty until it has chosen
    int slot = 0;
    std::optional<winsize> size;
    std::vector<Process> workers;  // the oldest first
    std::string unsent;
  };

  int terminal(const Process& worker, const char* stream = "out") const;
  void serve(Client& client);
  void find_workers(Client& client);
  void show_recent(Client& client);
  void resize(const Client& client) const;
  void type(const Process& worker, std::string_view keys) const;
  void on_output(uint64_t id, std::string_view bytes);
  static void send(Client& client);
  void drop_ended();

  EventLoop& loop_;
  RecordStore& store_;
  std::list<Client> clients_;
};

}  // namespace kume::keeper
