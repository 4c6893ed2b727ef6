models:
  - name: << buffer >>
    description: One row per << "changed row in" if is_log else "row of" >> the landed files, as received. The source lists its columns.
    config:
      meta: {lifecycle: forever<< ", partition: " ~ day if day != "dt" >>}
    columns:
      - name: << day >>
        description: The day of the file that the row came from.
      - name: _file
        description: That file's path below the source's folder.
      - name: _change
        description: The row's place in its day<< ", and whether it is an upsert, a delete or a truncate" if is_log or new.ingest and new.ingest.cursor >>.
