# A Slack app for Tidegate. Replace the four URLs with the stack's SlackUrl output.
display_information:
  name: Tidegate bot
features:
  bot_user:
    display_name: tidegate-bot
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /ask
      description: Ask the bot
      url: https://example.com/slack
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - chat:write
      - commands
      - im:history
      # For the hourglass on a message that waits, under NOTICES=all.
      - reactions:write
      # - channels:history
settings:
  event_subscriptions:
    request_url: https://example.com/slack
    bot_events:
      - app_mention
      - message.im
      # With its scope above, this lets a burst hold the plain lines around a mention, and a deletion
      # cancel one. The bot then gets every message in its channels, and each mention twice.
      # - message.channels
      # The stop button, which Slack shows in apps that are set up as agents.
      - agent_session_stopped
  interactivity:
    is_enabled: true
    request_url: https://example.com/slack
    message_menu_options_url: https://example.com/slack
  org_deploy_enabled: false
  socket_mode_enabled: false
