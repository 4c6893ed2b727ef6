# yaml-language-server: $schema=.schemas/layergate.json
timezone: America/New_York  # where a business day starts and ends
