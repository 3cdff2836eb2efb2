#include "runtime/traffic/certificate_watch.h"

#include "proxy/certificates.h"

namespace kume::runtime {

constexpr auto kInterval = std::chrono::seconds(2);

CertificateWatch::CertificateWatch(EventLoop& loop, BlockingPool& pool, std::string dir,
                                   const core::Services& services, ProxiedTraffic& traffic, EventLog& log)
    : pool_(pool),
      dir_(std::move(dir)),
      services_(services),
      traffic_(traffic),
      log_(log),
      timer_(loop, [this] { read(); }) {}

void CertificateWatch::refresh() { timer_.after({}); }

void CertificateWatch::read() {
  const auto work = [dir = dir_, specs = proxied_services(services_)] {
    std::map<std::string, Reading> by_file;
    for (const proxy::Site& site : proxy::sites_of(specs)) {
      for (const proxy::StoredCertificate& each : site.certificates) {
        // Halfway through a reload, the services' settings may add up to a site that no proxy has.
        const bool served = ::access((dir + "/" + site.certificate_dir).c_str(), F_OK) == 0;
        by_file[each.file] = {each.service, served ? proxy::store_certificate(each, dir) : std::string()};
      }
    }
    return by_file;
  };
  job_ = pool_.run("certificates", work, [this](auto by_file) { on_read(std::move(by_file)); });
}

void CertificateWatch::on_read(std::map<std::string, Reading> by_file) {
  if (!by_file.empty() && !timer_.armed()) timer_.after(kInterval);
  std::erase_if(good_, [&](const auto& each) { return !by_file.contains(each.first); });
  std::map<std::string, int> faults;
  for (auto& [file, reading] : by_file) {
    if (reading.pem && !reading.pem->empty()) {
      const std::string before = std::exchange(good_[file], *reading.pem);
      if (!before.empty() && before != *reading.pem)
        log_.write(logs::Level::info, logs::EventKind::certificate, reading.service,
                   "has a renewed certificate");
    }
    if (reading.pem) continue;
    // The first may have come between the writing of a certificate and of its key.
    const std::string& fault = reading.pem.error().message;
    if (faults.emplace(fault, faults_[fault] + 1).second && faults[fault] == 2) {
      log_.write({.level = logs::Level::error,
                  .kind = logs::EventKind::certificate,
                  .service = reading.service,
                  .message = "keeps the certificate that it had, if any: " + fault,
                  .public_message = "has a certificate that cannot be used"});
    }
  }
  faults_ = std::move(faults);
  traffic_.set_certificates(good_);
}

}  // namespace kume::runtime
