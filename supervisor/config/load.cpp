#include "config/load.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "config/keys.h"
#include "config/proxy_rules.h"
#include "config/rules.h"
#include "config/text.h"

namespace kume::config {
namespace {

constexpr size_t kMaxNameSize = 64;

bool is_service_name(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) || c >= 0x80 || c == '_' || c == '-' || c == '.' || c == '@';
  };
  return !name.empty() && name.size() <= kMaxNameSize && name.find_first_of(".-@") != 0 &&
         std::all_of(name.begin(), name.end(), allowed) && printable(name) == name;
}

// The defaults that depend on other keys.
void complete(const Node& node, const std::string& name, ServiceDraft& draft) {
  if (!node.find("type")) draft.oneshot = node.find("schedule") != nullptr;
  if (!node.find("restart") && (draft.oneshot || draft.essential)) draft.restart = Restart::never;
  // A lone worker that is no web server may be a database, and two of those must not share their files.
  if (!node.find("overlap")) {
    draft.overlap = std::ranges::any_of(
        draft.listen, [&](const Listen& listen) { return listen.http || draft.workers > 1; });
  }
  const bool can_be_proxied = draft.pass == Pass::automatic || draft.pass == Pass::activation;
  if (draft.pass == Pass::proxy || (can_be_proxied && std::ranges::any_of(draft.listen, needs_proxy)))
    draft.port_pass = std::exchange(draft.pass, Pass::proxy);
  if (!node.find("stdin") && draft.tty && draft.pass != Pass::standard_input) draft.input = Input::open;
  if (!node.find("stop_scope") && draft.command.shell) draft.stop_scope = StopScope::commands;
  for (Listen& listen : draft.listen) {
    if (listen.name.empty()) listen.name = name;
  }
}

class Loader {
 public:
  Loader(const std::string& path, const Host& host, bool allow_incomplete = false)
      : reader_{host,
                problems_,
                warnings_,
                env_files_,
                {{"KUME_BIN", host.kume_bin()}, {"KUME_CONFIG", path}}},
        files_{path},
        allow_incomplete_(allow_incomplete) {
    config_.path = path;
  }

  Result<Config> load(std::string text) {
    const Node* root = documents_.parse(
        {config_.path, std::move(text), reader_.host.generated_file || reader_.host.translate != nullptr},
        problems_);
    if (root == nullptr) return problems_.error();
    read_settings(*root);
    add_services(config_.service_map);
    if (config_.include != nullptr) {
      for (const Node* pattern : config_.include->one_or_many()) {
        const Result<> done = include(*pattern);
        if (!done) problems_.report(pattern->place, "\"include\": {}", done.error().message);
      }
    }
    if (services_.empty() && problems_.empty()) {
      problems_.report(root->place_of("services"), "{}; add one under \"services\", with a \"command\"",
                       root->kind == Node::Kind::empty ? "the file is empty, so there are no services"
                                                       : "there are no services");
    }
    check_addresses(*root, config_.status, services_, problems_);
    config_.services = in_start_order(std::move(services_), problems_);
    if (!problems_.empty()) return problems_.error();
    return Config(std::move(config_));
  }

  std::vector<std::string> warnings() const { return warnings_.lines(); }

 private:
  void read_settings(const Node& root) {
    config_.state_dir = reader_.host.state_dir;
    log_keys().apply_defaults(reader_, config_.logs);
    config_.logs.files = !reader_.host.is_init;
    if (root.kind != Node::Kind::empty) reader_.check(root.place, top_keys().read(root, reader_, config_));
    if (config_.logs.dir.empty()) config_.logs.dir = config_.state_dir + "/logs";
    service_keys().apply_defaults(reader_, defaults_);
    backoff_keys().apply_defaults(reader_, defaults_.backoff);
    defaults_.logs = config_.logs;
  }

  Result<> include(const Node& node) {
    const std::string pattern = KUME_TRY(reader_.word(node));
    KUME_TRY(refuse_tilde(pattern));
    std::vector<std::string> paths = {path_from(source_directory(node), pattern)};
    if (pattern.find_first_of("*?[") != std::string::npos)
      paths = KUME_TRY(matching_files(source_directory(node), pattern));
    for (const std::string& path : paths) {
      if (!files_.insert(path).second) continue;
      if (files_.size() > kMaxServices) return error("more files than the limit of {}", kMaxServices);
      const Result<> done = include_file(path);
      if (!done) problems_.report(node.place, "\"include\": {}", done.error().message);
      if (documents_.exhausted()) break;
    }
    return {};
  }

  Result<> include_file(const std::string& path) {
    Source source = KUME_TRY(read_source(path));
    // One that is all comments was switched off on purpose; a blank one may be half-written.
    if (trim(source.text).empty()) return error("{} is empty; delete it, or put a comment in it", path);
    const Node* root = documents_.parse(std::move(source), problems_);
    if (root == nullptr || root->kind == Node::Kind::empty) return {};
    ConfigDraft part;
    Reader reader = reader_;
    reader.owner = "an included file";
    reader.check(root->place, included_keys().read(*root, reader, part));
    add_services(part.service_map);
    return {};
  }

  void add_services(const Node* map) {
    if (map == nullptr || map->kind == Node::Kind::empty) return;
    if (map->kind != Node::Kind::map) {
      return problems_.report(map->place, "\"services\": {}",
                              expected("names, each with its keys indented below it", *map).message);
    }
    if (services_.size() + map->entries.size() > kMaxServices) {
      return problems_.report(map->place, "more services than the limit of {}", kMaxServices);
    }
    for (const auto& [name, node] : map->entries) {
      if (!is_service_name(name->text)) {
        problems_.report(
            name->place,
            "{} cannot name a service: use up to {} letters, digits and _ . - @, and start with a "
            "letter or digit",
            quote(name->text), kMaxNameSize);
      }
      if (const auto [first, fresh] = names_.emplace(name->text, name->place); !fresh) {
        problems_.report(name->place, "duplicate service {}, first defined at {}; remove or rename one",
                         quote(name->text), first->second.text());
      } else {
        std::optional<Service> incomplete =
            allow_incomplete_ ? read_incomplete(name->text, *node) : std::nullopt;
        services_.push_back(
            {incomplete ? *std::move(incomplete) : read_service(name->text, *node, reader_), node});
      }
    }
  }

  // Nothing if all its env files can be opened.
  std::optional<Service> read_incomplete(const std::string& name, const Node& node) {
    Problems ignored;
    EnvFileCache opened;
    Service service = read_service(name, node, {reader_.host, ignored, ignored, opened, reader_.provided});
    const auto& outcomes = opened[service.process.env_files].outcomes;
    if (std::ranges::all_of(outcomes, [](const Result<>& each) { return each || each.error().code == 0; }))
      return std::nullopt;
    service.process = {.env_files = service.process.env_files};
    return service;
  }

  Service read_service(const std::string& name, const Node& node, Reader reader) {
    reader.owner = "service " + quote(name);
    reader.provided["KUME_SERVICE"] = name;
    ServiceDraft draft = defaults_;
    if (!reader.check(node.place, service_keys().read(node, reader, draft))) return {.name = name};
    complete(node, name, draft);
    if (draft.sandbox) draft.sandbox->token_file = config_.status.token_file;
    Service service{name, static_cast<Process&&>(draft), static_cast<Policy&&>(draft), std::move(draft.logs)};
    check_policy(node, service, reader);
    check_proxy_keys(node, service, reader);
    check_templates(node, service, reader);
    return service;
  }

  Problems problems_;
  Problems warnings_;
  Documents documents_;
  EnvFileCache env_files_;
  Reader reader_;
  ConfigDraft config_;
  ServiceDraft defaults_;
  std::set<std::string> files_;
  std::map<std::string, Place> names_;
  std::vector<PlacedService> services_;
  bool allow_incomplete_;
};

}  // namespace

Result<Config> load(const std::string& path, const Host& host, std::vector<std::string>* warnings) {
  Loader loader(path, host);
  const std::string text = host.translate ? KUME_TRY(host.translate(path)) : KUME_TRY(read_source(path)).text;
  Result<Config> config = loader.load(text);
  if (warnings != nullptr) *warnings = loader.warnings();
  if (config || !host.allow_incomplete) return config;
  Result<Config> partial = Loader(path, host, true).load(text);
  return partial ? partial : config;
}

Result<Config> load_with_warnings(const std::string& path, const Host& host,
                                  std::vector<std::string>& warnings) {
  Result<Config> loaded = load(path, host, &warnings);
  if (loaded || warnings.empty()) return loaded;
  return Error{loaded.error().message + "\n" + join(warnings, "\n")};
}

Result<Config> load_text(const std::string& path, std::string text, const Host& host) {
  return Loader(path, host).load(std::move(text));
}

}  // namespace kume::config
