#pragma once

#include <span>
#include <string>
#include <vector>

#include "config/spec.h"

namespace kume::proxy {

// One service's use of an address.
struct Route {
  const config::Service* service = nullptr;
  const config::Listen* listen = nullptr;
};

// A certificate, and the file that HAProxy reads it from.
struct StoredCertificate {
  config::Certificate source;
  std::string service;  // the first that uses it
  std::string file;     // relative to the proxy's directory
  bool operator==(const StoredCertificate&) const = default;
};

// An address that the proxy listens on, with the services that share it.
struct Site {
  std::vector<Route> routes;                    // one without `hosts` comes first
  std::string certificate_dir;                  // empty without TLS
  std::vector<StoredCertificate> certificates;  // the first is for a client that names no known host
  bool has_certificate = false;                 // at least one of them has been stored

  // The routes agree on the address, the socket's options, and whether it has TLS and HTTP.
  const config::Listen& listen() const { return *routes.front().listen; }
};

// The proxied services' addresses, in the order in which the proxy is given their sockets. They point into
// `services`.
std::vector<Site> sites_of(std::span<const config::Service> services);

}  // namespace kume::proxy
