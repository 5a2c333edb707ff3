/* Readers share a lock that a writer holds alone. The strategy is a script for FAST. */
model lock {
  var idle, readers, writers;
  states on;

  transition read := {
    from := on;
    to := on;
    guard := idle >= 1 && writers = 0;
    action := idle' = idle - 1, readers' = readers + 1;
  };

  transition write := {
    from := on;
    to := on;
    guard := idle >= 1 && readers + writers < 1;
    action := idle' = idle - 1, writers' = writers + 1;
  };

  transition end_read := {
    from := on;
    to := on;
    guard := readers >= 1;
    action := idle' = idle + 1, readers' = readers - 1;
  };

  transition end_write := {
    from := on;
    to := on;
    guard := writers >= 1;
    action := idle' = idle + 1, writers' = writers - 1;
  };
}

strategy explore {
  setMaxState(2000);
  setMaxAcc(100);
  Transitions all := {read, write, end_read, end_write};
  Region init := {state = on && idle >= 1 && readers = 0 && writers = 0};
  Region crowded := {writers > 1};
  Region bad := crowded || {readers > 0 && writers > 0};
  Region reached := post*(init, all, 2);
  if (isEmpty(reached && bad)) then print("safe"); else print("unsafe"); endif
}
