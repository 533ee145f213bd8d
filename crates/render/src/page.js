// Runs in each document before the page's own scripts. It tracks the page's pending work, and serializes the DOM.
(() => {
  "use strict";
  // A fetch with `keepalive` is a beacon, but the DevTools protocol reports it like any other fetch.
  const nativeFetch = window.fetch;
  window.fetch = function fetch(resource, options) {
    const isBeacon = options?.keepalive ?? (resource instanceof Request && resource.keepalive);
    return isBeacon ? Promise.reject(new TypeError("Failed to fetch")) : nativeFetch(resource, options);
  };
  if (window !== window.top || location.protocol === "about:") return;

  /** A longer timer is not waited for. */
  const MAX_TIMER_MS = 1000;
  /** The page is idle after this long without activity. */
  const IDLE_MS = 100;
  /** A worker's activity cannot be observed. */
  const IDLE_WITH_WORKER_MS = 1000;
  /** A page that is active for this long without a request is animated. */
  const MAX_ACTIVE_MS = 3000;
  const MAX_SCROLL_COUNT = 20;
  const MAX_LABEL_LENGTH = 200;
  const INSTANT = /** @type {ScrollBehavior} */ ("instant");

  const setTimer = window.setTimeout.bind(window);
  const requestFrame = window.requestAnimationFrame.bind(window);
  const getTime = performance.now.bind(performance);
  const sleep = (/** @type {number} */ duration) => new Promise(resolve => setTimer(resolve, duration));
  const waitForFrame = () => new Promise(resolve => requestFrame(() => setTimer(resolve)));

  /** @type {Set<unknown>} */
  const pendingTimers = new Set();
  let pendingLoadCount = 0;
  let lastActivityTime = 0;
  let idleDuration = IDLE_MS;
  let isAnimated = false;
  let observesScrolling = false;
  let scrollCount = 0;

  function recordActivity() {
    lastActivityTime = getTime();
  }

  /** Returns the function that ends the load. */
  function startLoad() {
    pendingLoadCount++;
    recordActivity();
    return () => {
      pendingLoadCount--;
      recordActivity();
    };
  }

  /**
   * Calls `observe` after each call of the method `owner[name]`.
   * @param {any} owner
   * @param {string} name
   * @param {(result: any, parameters: any[], receiver: any) => unknown} observe
   */
  function observeCalls(owner, name, observe) {
    owner[name] = new Proxy(owner[name], {
      apply(method, receiver, parameters) {
        const result = Reflect.apply(method, receiver, parameters);
        observe(result, parameters, receiver);
        return result;
      },
    });
  }

  function trackPromise(/** @type {Promise<unknown>} */ promise) {
    const endLoad = startLoad();
    promise.then(endLoad, endLoad);
  }

  function trackTimer(/** @type {number} */ id, /** @type {any[]} */ [, delay]) {
    if (delay > MAX_TIMER_MS) return;
    pendingTimers.add(id);
    recordActivity();
    setTimer(() => pendingTimers.delete(id) && recordActivity(), delay);
  }

  const mutationObserver = new MutationObserver(recordActivity);
  const observeMutations = (/** @type {Node} */ root) =>
    mutationObserver.observe(root, { childList: true, characterData: true, subtree: true });

  observeMutations(document);
  observeCalls(Element.prototype, "attachShadow", observeMutations);
  observeCalls(window, "setTimeout", trackTimer);
  observeCalls(window, "clearTimeout", (_, [id]) => pendingTimers.delete(id));
  observeCalls(window, "fetch", trackPromise);
  for (const name of ["arrayBuffer", "blob", "json", "text"]) observeCalls(Response.prototype, name, trackPromise);
  observeCalls(XMLHttpRequest.prototype, "send", (_, __, request) => {
    if (request.readyState !== XMLHttpRequest.DONE) request.addEventListener("loadend", startLoad(), { once: true });
  });
  observeCalls(Worker.prototype, "postMessage", recordActivity);
  window.Worker = new Proxy(Worker, {
    construct(constructor, parameters, newTarget) {
      idleDuration = IDLE_WITH_WORKER_MS;
      return Reflect.construct(constructor, parameters, newTarget);
    },
  });
  observeCalls(IntersectionObserver.prototype, "observe", () => (observesScrolling = true));
  observeCalls(EventTarget.prototype, "addEventListener", (_, [type]) => (observesScrolling ||= type === "scroll"));

  /** Resolves when no load or short timer is pending and the DOM has stopped changing. */
  async function waitUntilIdle() {
    // The caller has just fulfilled a request, and the page may not have received the response yet.
    recordActivity();
    const deadline = getTime() + (isAnimated ? idleDuration : MAX_ACTIVE_MS);
    while (getTime() < deadline) {
      await sleep(idleDuration);
      // After a long task, this timer may run before the tasks that were queued meanwhile.
      await sleep(0);
      const isPending = pendingLoadCount > 0 || pendingTimers.size > 0;
      if (!isPending && getTime() - lastActivityTime >= idleDuration) return;
    }
    isAnimated ||= pendingLoadCount === 0;
  }

  /** The document's scrolling element or, if that has no overflow, the largest element that scrolls. */
  function findScrollingElement() {
    const hasOverflow = (/** @type {Element} */ element) => element.scrollHeight > element.clientHeight + 1;
    if (document.scrollingElement && hasOverflow(document.scrollingElement)) return document.scrollingElement;
    const getArea = (/** @type {Element} */ element) => element.clientWidth * element.clientHeight;
    return [...document.querySelectorAll("body, body *")]
      .filter(element => hasOverflow(element) && /auto|scroll/.test(getComputedStyle(element).overflowY))
      .sort((first, second) => getArea(second) - getArea(first))[0];
  }

  /** Scrolls down until the page reacts. Resolves to whether it did. */
  async function scrollUntilActive() {
    if (!(observesScrolling || window.onscroll || document.onscroll)) return false;
    const element = findScrollingElement();
    const startTime = getTime();
    while (element && scrollCount < MAX_SCROLL_COUNT && lastActivityTime <= startTime) {
      const previousTop = element.scrollTop;
      // Half of the scrolls reach the end of a page of any length.
      const top = Math.max(element.clientHeight, (2 * element.scrollHeight) / MAX_SCROLL_COUNT);
      element.scrollBy({ top, behavior: INSTANT });
      if (element.scrollTop === previousTop) break;
      scrollCount++;
      await waitForFrame();
      await waitForFrame();
    }
    return lastActivityTime > startTime;
  }

  /**
   * The document and its open shadow roots.
   * @returns {ParentNode[]}
   */
  function listRoots() {
    /** @type {ParentNode[]} */
    const roots = [document];
    for (const root of roots) {
      for (const { shadowRoot } of root.querySelectorAll("*")) if (shadowRoot) roots.push(shadowRoot);
    }
    return roots;
  }

  /** Resolves to `true` when the page is ready, and to `false` if it must be checked again. */
  async function checkReadiness(/** @type {string | null} */ selector) {
    if (selector !== null) {
      while (!listRoots().some(root => root.querySelector(selector))) await sleep(IDLE_MS);
      return true;
    }
    while (document.readyState !== "complete") {
      await new Promise(resolve => document.addEventListener("readystatechange", resolve, { once: true }));
    }
    await waitUntilIdle();
    return !(await scrollUntilActive());
  }

  /** Also replaces unpaired surrogates, which UTF-8 cannot encode. */
  function truncateText(/** @type {any} */ text, /** @type {number} */ maxLength) {
    return text.slice(0, maxLength).toWellFormed();
  }

  function listRouteLinks(/** @type {ParentNode[]} */ roots) {
    return roots
      .flatMap(root => [...root.querySelectorAll("a")])
      .filter(link => /^#[/!]/.test(link.hash))
      .map(link => ({
        // docsify writes an anchor within a page as the route's `id` parameter.
        href: "$docsify" in window ? link.href.replace(/(#.*)\?id=[^&]*$/, "$1") : link.href,
        label: truncateText((link.textContent ?? "").trim(), MAX_LABEL_LENGTH),
        nofollow: /(^|\s)nofollow(\s|$)/i.test(link.rel),
      }));
  }

  function takeSnapshot(/** @type {number} */ maxLength) {
    const roots = listRoots();
    for (const root of roots) root.querySelectorAll("noscript").forEach(element => element.remove());
    /** @type {any} */
    const root = document.documentElement;
    const isXml = document.contentType !== "text/html";
    const startTag = root.cloneNode(false).outerHTML.replace(/<\/html>$/, "");
    const html = isXml ? root.outerHTML : `<!doctype html>${startTag}${root.getHTML({ shadowRoots: roots.slice(1) })}`;
    if (scrollCount > 0) findScrollingElement()?.scrollTo({ top: 0, behavior: INSTANT });
    return {
      html: truncateText(html, maxLength),
      isXml,
      url: document.URL,
      routeLinks: listRouteLinks(roots),
      height: root.scrollHeight,
    };
  }

  Object.defineProperty(window, "__mannerly", { value: Object.freeze({ checkReadiness, takeSnapshot }) });
})();
