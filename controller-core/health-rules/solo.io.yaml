# Gloo Edge
# The state is a number or a word, and since 1.9 there is one for each installation. Pending awaits a proxy.
- apiVersion: "*.solo.io/v1"
  kind: [Gateway, MatchableHttpGateway, MatchableTcpGateway, RouteOption, RouteTable, VirtualHostOption,
    VirtualService, Proxy, Settings, Upstream, UpstreamGroup, AuthConfig]
  suspended: (items('status.statuses') + [status]).exists(s, has(s.state) && string(s.state) in ['0', 'Pending'])
  degraded: >-
    (items('status.statuses') + [status]).exists(s, has(s.state)
    && string(s.state) in ['2', '3', 'Rejected', 'Warning'])
  healthy: (items('status.statuses') + [status]).exists(s, has(s.state) && string(s.state) in ['1', 'Accepted'])
  message: (items('status.statuses') + [status]).filter(s, has(s.reason)).map(s, s.reason).join('; ')
