# Deploys a release host by host. If one host fails, those that moved go back. See docs/recipes/multi-host.md.
#
#   ansible-playbook -i hosts deploy/playbook.yml -e kume_release=/srv/shop/releases/42

- name: Check every host before any is changed
  hosts: &hosts "{{ kume_hosts | default('all') }}"
  gather_facts: false
  any_errors_fatal: true
  vars: &shared
    kume: ["{{ kume_program | default('supervisor') }}", -c, "{{ kume_config | default('/etc/kume/kume.yaml') }}"]
    link: "{{ ['--link', kume_link] if kume_link is defined else [] }}"
    plan: "{{ dry_run.stdout | from_json }}"
    # The services behind the symlink, and whether all are on the release, by the host's latest `status`.
    services: "{{ (status.stdout | from_json).services | selectattr('name', 'in', plan.services) | list }}"
    runs_release: "{{ services | map(attribute='release.dir', default='') | unique | list == [plan.release.dir] }}"
    # With status 4 a request was cut or a worker killed, but the release stays.
    carried_out: [0, 4]
    failed_hosts: "{{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('failure', 'defined') | list }}"
  tasks:
    - name: Plan the deploy
      ansible.builtin.command:
        argv: "{{ kume + ['deploy', kume_release, '--dry-run', '--json'] + link }}"
      register: dry_run
      changed_when: false
      check_mode: false

    - name: See which release runs
      ansible.builtin.command: &status
        argv: "{{ kume + ['status', '--json'] }}"
      register: status
      changed_when: false
      check_mode: false
      failed_when: status.rc not in [0, 1] # 1 is for a service that is stopped or failing

    - name: Refuse a host whose release may still be rolled back
      ansible.builtin.assert:
        that: services | map(attribute='release.probation_s', default=0) | select | list == []
        fail_msg: A release is still on probation here. Try again when that has ended.
        quiet: true

- name: Deploy host by host, up to the first failure
  hosts: *hosts
  gather_facts: false
  serial: 1
  vars: *shared
  tasks:
    # The task never fails, as Ansible would then leave out the next play.
    - name: Deploy
      ansible.builtin.command:
        argv: "{{ kume + ['deploy', kume_release] + link }}"
      when: not failed_hosts and not runs_release
      register: deployed
      failed_when: false
      ignore_unreachable: true

    - name: Note a failure
      ansible.builtin.set_fact:
        failure: "{{ inventory_hostname }}: {{ deployed.stderr | default('') or deployed.stdout | default('') or deployed.msg }}"
      when: deployed is unreachable or (deployed is not skipped and deployed.rc | default(-1) not in carried_out)

    - name: Say what was cut or killed
      ansible.builtin.debug:
        msg: "{{ deployed.stdout_lines + deployed.stderr_lines }}"
      when: deployed.rc | default(0) == 4

- name: After a failure, take back the hosts that moved
  hosts: *hosts
  gather_facts: false
  vars: *shared
  tasks:
    - name: End here if every host passed
      ansible.builtin.meta: end_play
      when: not failed_hosts

    # A deploy goes on when its client is lost. A rollback just after it has failed would go one release too far.
    - name: Wait for a deploy whose outcome is not known
      ansible.builtin.command:
        argv: "{{ kume + ['history', '--json'] }}"
      when: failure is defined
      register: history
      until: history.rc == 0 and 'started' not in history.stdout_lines | map('from_json') | map(attribute='outcome')
      retries: "{{ (kume_wait | default(600) | int) // 2 }}"
      delay: 2
      changed_when: false
      ignore_unreachable: true

    - name: Go back where this run has moved a host
      when: (deployed is unreachable or deployed is not skipped) and history is not unreachable
      block:
        - name: See which release runs now
          ansible.builtin.command: *status
          register: status
          changed_when: false
          failed_when: status.rc not in [0, 1]

        - name: Roll back
          ansible.builtin.command:
            argv: "{{ kume + ['rollback'] + link }}"
          when: runs_release
          register: rolled_back
          failed_when: rolled_back.rc not in carried_out

    - name: Report the failure
      ansible.builtin.fail:
        msg: "{{ failure }}{{ ' It could not be reached, so look at its history.' if history is unreachable else '' }}"
      when: failure is defined
