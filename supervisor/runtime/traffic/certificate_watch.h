#pragma once

#include "common/blocking_pool.h"
#include "runtime/traffic/proxied.h"

namespace kume::runtime {

// Reads the proxy's certificates again and again while it has any, and hands on those that were renewed.
// Polling, unlike inotify, sees through the symlinks that ACME clients swap.
class CertificateWatch {
 public:
  CertificateWatch(EventLoop& loop, BlockingPool& pool, std::string dir, const core::Services& services,
                   ProxiedTraffic& traffic, EventLog& log);

  // A proxied service's settings have changed.
  void refresh();

 private:
  struct Reading {
    std::string service;
    Result<std::string> pem;
  };
  void read();
  void on_read(std::map<std::string, Reading> by_file);

  BlockingPool& pool_;
  std::string dir_;
  const core::Services& services_;
  ProxiedTraffic& traffic_;
  EventLog& log_;
  std::map<std::string, std::string> good_;  // PEM, by stored file
  std::map<std::string, int> faults_;        // how many readings in a row have had each
  BlockingPool::Job job_;
  Timer timer_;
};

}  // namespace kume::runtime
