#include "routes/json.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace kume::routes {
namespace {

namespace json = boost::json;

std::nullopt_t refuse(const http::Reply& reply, std::string_view field, std::string_view reason) {
  reply.send({400, json::serialize(json::object{{"hata", "gecersiz"}, {"alan", field}, {"neden", reason}})});
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<std::string>> read_fields(const http::Request& request, const http::Reply& reply,
                                                    std::initializer_list<Field> fields) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view text = request.body;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  boost::system::error_code failure;
  const json::value body = json::parse(text, failure);
  if (!body.is_object()) {
    std::string reason = "must be a JSON object with";
    for (const Field& field : fields)
      reason.append(&field == fields.begin() ? " " : " and ").append(field.name);
    return refuse(reply, "govde", failure ? reason + ": " + failure.message() : reason);
  }
  std::vector<std::string> values;
  for (const Field& field : fields) {
    const json::value* value = body.get_object().if_contains(field.name);
    if (value == nullptr) return refuse(reply, field.name, "is missing");
    if (!value->is_string()) return refuse(reply, field.name, "must be a string");
    values.emplace_back(value->get_string());
    if (!field.valid(values.back())) return refuse(reply, field.name, field.rule);
  }
  return values;
}

std::string json_object(std::string_view name, std::string_view value) {
  return json::serialize(json::object{{name, value}});
}

}  // namespace kume::routes
