// The importers. JavaScript is left out, as importing it means running it.
#include "config/document.h"
#include "import/formats.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using importer::Syntax;

void check_import(const Result<importer::Plan>& plan) {
  if (!plan)
    return require(is_printable(plan.error().message), "an error is printable", plan.error().message);
  if (plan->empty()) return;
  const importer::Imported imported = plan->render("/source");
  require(is_printable(imported.yaml), "the result is printable", imported.yaml);
  for (const std::string& note : imported.notes) {
    require(is_printable(note) && note.find('\n') == std::string::npos, "a note is one printable line", note);
  }

  config::Documents documents;
  config::Problems problems;
  const config::Node* root = documents.parse({"/kume.yaml", imported.yaml}, problems);
  if (documents.exhausted()) return;
  require(problems.empty(), "the result is YAML", problems.error().message + "\n" + imported.yaml);
  const config::Node* services = root->find("services");
  require(services != nullptr && services->entries.size() == plan->size(), "no text becomes a service",
          imported.yaml);
}

void check_quoting(const std::string& text) {
  const std::string yaml =
      fmt::format("map:{}\nlist: {}\n", importer::block_map({{text, text}}), importer::list({text}));
  config::Documents documents;
  config::Problems problems;
  const config::Node* root = documents.parse({"/kume.yaml", yaml}, problems);
  require(problems.empty(), "quoted text is YAML", yaml);
  const config::Node* value = root->find("map")->find(text);
  require(value != nullptr && value->text == text && root->find("list")->items.at(0)->text == text,
          "quoted text reads back the same", yaml);
}

}  // namespace

void supervisord(std::string_view input) {
  if (const auto source = as_source(input, "supervisord.conf"))
    check_import(importer::from_supervisord(*source));
}

void procfile(std::string_view input) {
  const auto source = as_source(input, "Procfile");
  if (!source) return;
  check_import(importer::from_procfile(*source));
  check_quoting(source->text);
}

void unit(std::string_view input) {
  if (const auto source = as_source(input, "app@one.service")) check_import(importer::from_systemd(*source));
}

void pm2(std::string_view input) {
  if (const auto source = as_source(input, "ecosystem")) {
    check_import(importer::from_pm2(*source, input.starts_with("apps") ? Syntax::yaml : Syntax::json));
  }
}

}  // namespace kume::fuzz
