showHeader();
showMerge();
showTotals();
showFailures();
showTimeline();
showTable();
showFilters();
