#pragma once

#include <string>
#include <string_view>

namespace ridgeline {

// One HTML file that holds `data` from ReportData and everything that shows it. Given "null", it is
// the dashboard, and asks its server for the data.
std::string ReportPage(std::string_view data);

}  // namespace ridgeline
