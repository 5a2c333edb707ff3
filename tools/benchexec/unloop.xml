<?xml version="1.0"?>
<!-- Runs unloop on the sample tasks. Adjust the resource limits and task sets as required; see docs/clusters.md. -->
<benchmark tool="unloop_benchexec.tool" timelimit="60 s" memlimit="4 GB" cpuCores="1">
  <rundefinition name="check">
    <option name="check"/>
  </rundefinition>
  <rundefinition name="verify">
    <option name="verify"/>
  </rundefinition>

  <tasks name="unreach-call">
    <include>tasks/*.yml</include>
    <propertyfile>tasks/unreach-call.prp</propertyfile>
  </tasks>
  <tasks name="no-overflow">
    <include>tasks/*.yml</include>
    <propertyfile>tasks/no-overflow.prp</propertyfile>
  </tasks>
</benchmark>
