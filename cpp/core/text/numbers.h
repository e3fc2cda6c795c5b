#pragma once

#include <string>
#include <string_view>

#include "text/text_table.h"

namespace fisherkit {

// Returns the correctly rounded double, or NaN if `text` is not a number. The decimal mark is '.'
// or ',', and the result does not depend on the locale.
double parse_number(std::string_view text, char decimal_mark, std::string& scratch);

// Writes parse_number of each cell of the column.
void parse_numbers(const TextTable& table, Index column, char decimal_mark, double* numbers);

}  // namespace fisherkit
