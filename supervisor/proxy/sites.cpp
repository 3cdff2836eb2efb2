#include "proxy/sites.h"

#include <algorithm>
#include <map>

#include "os/runtime_dir.h"

namespace kume::proxy {
namespace {

// The directory is named after all that it holds, so that a new configuration leaves the old one's alone.
void add_certificates(Site& site) {
  std::string identity = site.listen().address.text();
  for (const auto& [service, listen] : site.routes) {
    if (!listen->tls || std::ranges::count(site.certificates, *listen->tls, &StoredCertificate::source) > 0)
      continue;
    site.certificates.push_back({*listen->tls, service->name});
    identity += '\0' + listen->tls->cert + '\0' + listen->tls->key;
  }
  if (site.certificates.empty()) return;
  site.certificate_dir = "tls-" + os::instance_name(identity);
  for (size_t i = 0; i < site.certificates.size(); ++i)
    site.certificates[i].file = fmt::format("{}/{:05}.pem", site.certificate_dir, i);
}

}  // namespace

std::vector<Site> sites_of(std::span<const config::Service> services) {
  std::map<std::string, Site> by_address;
  for (const config::Service& service : services) {
    if (service.process.pass != config::Pass::proxy) continue;
    for (const config::Listen& listen : service.process.listen)
      by_address[listen.address.text()].routes.push_back({&service, &listen});
  }
  std::vector<Site> sites;
  for (auto& [address, site] : by_address) {
    std::ranges::stable_sort(site.routes, {}, [](const Route& route) {
      return std::pair(!route.listen->hosts.empty(), std::string_view(route.service->name));
    });
    add_certificates(site);
    sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace kume::proxy
