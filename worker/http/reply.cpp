#include "http/reply.h"

#include "http/connection.h"

namespace kume::http {

void Reply::send(const Response& response) const {
  if (link_->connection != nullptr) link_->connection->answer(response);
}

bool Reply::client_gone() const { return link_->connection == nullptr || link_->connection->client_gone(); }

}  // namespace kume::http
