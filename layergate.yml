timezone: America/New_York  # where a business day starts and ends
