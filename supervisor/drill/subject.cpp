#include "drill/subject.h"

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

namespace kume::drill {
namespace {

Result<Subject> subject_from(const boost::json::value& service) {
  Subject subject{.state = service.at("state").as_string().c_str(),
                  .respawns = service.at("respawns").as_bool()};
  const auto& addresses = service.at("listen").as_array();
  for (size_t index = 0; index < addresses.size() && !subject.http; ++index) {
    subject.http = service.at("protocols").at(index) == "http";
    if (subject.http || index == 0) {
      subject.listener = KUME_TRY(parse_address(addresses[index].as_string().c_str())).reachable();
    }
  }
  for (const auto& worker : service.at("workers").as_array()) {
    if (worker.at("state") == "ready" && !worker.at("pid").is_null()) {
      subject.ready[worker.at("slot").to_number<int>()] = worker.at("pid").to_number<int>();
    }
  }
  subject.steady = service.at("rollout").is_null() && !subject.ready.empty() &&
                   subject.ready.size() == service.at("wanted").to_number<size_t>();
  return subject;
}

}  // namespace

Result<Subject> observe(const control::Client& client, const std::string& service) {
  const std::string text = KUME_TRY(client.get("/durum?service=" + control::query_value(service)));
  try {
    const boost::json::value document = boost::json::parse(text);
    std::string names;
    for (const auto& candidate : document.at("services").as_array()) {
      const std::string name = candidate.at("name").as_string().c_str();
      if (name == service) return subject_from(candidate);
      names += (names.empty() ? "" : ", ") + name;
    }
    return Error{fmt::format("no service is named \"{}\"; a drill takes one of: {}", service, names),
                 control::kBadRequest};
  } catch (const std::exception& failure) {
    return error("cannot read the supervisor's status ({}); if it is an older version, run `upgrade`",
                 failure.what());
  }
}

}  // namespace kume::drill
