#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "http/reply.h"

namespace kume::routes {

// Finds a request's handler by method and path, or answers 404 or 405. HEAD is served as GET.
class Router {
 public:
  using Handler = std::function<void(const http::Request&, const http::Reply&)>;

  // A path that ends in a slash matches whatever follows it. Both texts must outlive the router.
  void add(std::string_view method, std::string_view path, Handler handler) {
    routes_.push_back({method, path, std::move(handler)});
  }
  void operator()(const http::Request& request, const http::Reply& reply) const;

 private:
  struct Route {
    std::string_view method;
    std::string_view path;
    Handler handler;
  };
  std::vector<Route> routes_;
};

}  // namespace kume::routes
