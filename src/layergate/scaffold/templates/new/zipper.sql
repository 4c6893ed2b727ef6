-- depends_on: {{ ref('<< ods >>') }}, so that changes which its rules block do not become history.
{{ layergate_zipper(ref('<< changes >>'), key=<< key | jinja >><< ", day='" ~ day ~ "'" if day != "dt" >><< ", is_delete=" ~ is_delete | jinja if is_delete >>) }}
