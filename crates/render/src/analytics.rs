//! Hosts of analytics, session recording and advertising services. A crawl must not count as a visit in them.

use mannerly_core::PageUrl;

/// Each entry also covers its subdomains.
const ANALYTICS_DOMAINS: &str = "2o7.net adnxs.com adsrvr.org amazon-adsystem.com amplitude.com analytics.google.com \
    analytics.tiktok.com analytics.twitter.com api.segment.io bat.bing.com browser-intake-datadoghq.com \
    cdn.segment.com cdn.usefathom.com chartbeat.com chartbeat.net clarity.ms cloudflareinsights.com \
    connect.facebook.net crazyegg.com criteo.com criteo.net ct.pinterest.com demdex.net doubleclick.net fullstory.com \
    gc.zgo.at google-analytics.com googleadservices.com googlesyndication.com googletagmanager.com \
    googletagservices.com heapanalytics.com hm.baidu.com hotjar.com hotjar.io hs-analytics.net i.posthog.com \
    ingest.de.sentry.io ingest.sentry.io ingest.us.sentry.io js-agent.newrelic.com matomo.cloud mc.yandex.com \
    mc.yandex.ru mixpanel.com mouseflow.com mxpnl.com nr-data.net omtrdc.net outbrain.com pixel.wp.com plausible.io \
    px.ads.linkedin.com quantserve.com scorecardresearch.com simpleanalyticscdn.com snap.licdn.com statcounter.com \
    static.ads-twitter.com stats.wp.com taboola.com va.vercel-scripts.com vercel-insights.com";

pub(crate) fn is_analytics_host(url: &PageUrl) -> bool {
    let covers = |domain| url.host().strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ANALYTICS_DOMAINS.split(' ').any(covers)
}
