// Reads a result CSV, an expectation file, a console log or a pasted bug report, or any mix of them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "app/formats/result_table.h"
#include "app/formats/text_file.h"
#include "app/import/claim.h"
#include "app/import/commands.h"
#include "app/import/context.h"
#include "app/import/lists.h"
#include "app/import/prose.h"

namespace assay::import {

// Goes through a text once. Each line is offered to each form in turn, from the strictest to the loosest.
class ThreadReader {
 public:
  static constexpr std::size_t kMostClaims = 500'000;

  // `given` fills what the text does not say, ahead of the file's name.
  ThreadReader(const TextFile& file, const CaseKey& given, ModelNames& names);

  // A .csv or .tsv file must be a sound table, or this throws UserError. In any other file, a line that
  // cannot be read is reported and passed over.
  Thread read() &&;

 private:
  void read_line(std::string_view text);
  void start_message();
  Claim& add(Claim::Kind kind, CaseKey key, std::string status);
  void add_listed(const TableEntry& entry, const Mentions& on_line = {});
  void add_listing(const Listing& listing);
  void report(std::string_view text, std::string_view why = "");

  // Those that return a bool say whether the line was theirs.
  // thread_lists.cpp
  bool read_table_line(std::string_view text);
  bool read_summary_line(std::string_view text);
  bool read_list_line(std::string_view text);
  // thread_logs.cpp
  void add_command(const PastedCommand& command, std::string_view text);
  bool read_logged_line(std::string_view text);
  void close_log();
  // thread_prose.cpp
  void read_other_line(std::string_view text);
  void add_prose_claims(const Prose& prose, std::string_view text);

  const TextFile& file_;
  ModelNames& names_;
  Context context_;
  Thread thread_;
  bool is_csv_ = false;

  int line_ = 0;
  bool is_title_ = false;
  bool is_cut_off_ = false;  // the last line, with no line end

  int message_ = 0;
  std::string heading_status_;  // for the models that are listed without one
  bool lists_failures_ = false;
  bool lists_fixed_ = false;
  bool in_list_ = false;  // the line before was a result or a heading
  bool has_log_ = false;
  std::optional<ResultTable> table_;
  // Indices into the claims.
  std::optional<std::size_t> open_log_;   // the model whose status has yet to come
  std::optional<std::size_t> unsettled_;  // the last command or model, while a status on its own may follow
  bool log_is_indented_ = false;
};

}  // namespace assay::import
