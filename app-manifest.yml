# For Socket Mode. `gemma-sre init` prints a link that creates the Slack app from this, in either mode.
display_information:
  name: Gemma SRE
  description: Triages alerts from their logs with your own Gemma server, and runs that server.
  background_color: "#1a2a3a"
features:
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: gemma
    always_online: true
  shortcuts:
    - name: Triage this
      type: message
      callback_id: triage-this
      description: Find the cause behind this alert, log or file
  slash_commands:
    - command: /gemma
      description: Triage logs, ask the model, or run Gemma
      usage_hint: logs checkout | ask … | status | deploy | help
      should_escape: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read # @gemma
      - channels:history # alerts and threads in public channels
      - channels:read # alert_channels given as #names, and doctor's check of membership
      - chat:write
      - commands
      - files:read # logs attached to a mention
      - files:write # a benchmark's chart and results
      - groups:history # alerts and threads in private channels
      - groups:read # the same, for private channels
      - im:history # direct messages
      - mpim:history # group direct messages
      - mpim:read # whether one is shared with another organisation
      - usergroups:read # operators and readers given as groups
      - users:read # to refuse guests and outsiders, and for the reader's time zone
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_home_opened
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
