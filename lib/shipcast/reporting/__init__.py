"""What planners read: the HTML report and the spreadsheet."""
