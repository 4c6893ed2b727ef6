<% include "ods_suite.yml" %>
