#include "routes/router.h"

namespace kume::routes {

void Router::operator()(const http::Request& request, const http::Reply& reply) const {
  const std::string_view path = request.path;
  std::string_view method = request.method;
  if (method == "HEAD") method = "GET";
  std::string allowed;
  for (const Route& route : routes_) {
    if (route.path.ends_with('/') ? !path.starts_with(route.path) : path != route.path) continue;
    if (route.method == method) return route.handler(request, reply);
    allowed += allowed.empty() ? "Allow: " : ", ";
    allowed += route.method == "GET" ? "GET, HEAD" : route.method;
  }
  if (allowed.empty()) return reply.fail(404, "yol_yok");
  reply.fail(405, "yontem_yok", allowed + "\r\n");
}

}  // namespace kume::routes
