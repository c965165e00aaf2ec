// Every page: its place in the navigation, who can use it, and what it is made from.
import { activityPage } from "./admin/activity.js";
import { overviewPage } from "./admin/overview.js";
import { upstreamsPage } from "./admin/upstreams.js";
import { chatPage } from "./chat/page.js";
import { approvalsPage } from "./decide/approvals.js";
import { changesPage } from "./decide/changes.js";
import { accessPage } from "./manage/access.js";
import { forManagers } from "./manage/gate.js";
import { rulesPage } from "./manage/rules.js";
import { serversPage } from "./manage/servers.js";
import { usagePage } from "./manage/usage.js";
import { accountsPage } from "./pages/accounts.js";
import { clientsPage } from "./pages/clients.js";
import { connectPage } from "./pages/connect.js";
import { codePage } from "./tools/code.js";
import { toolsPage } from "./tools/page.js";

/** @typedef {import("./lib/session.js").Session} Session */
/** Shows a page. `hasArrived` says that another one was shown before. @typedef {(route: import("./lib/route.js").Route, hasArrived: boolean) => unknown} Show */
/** @typedef {(page: HTMLElement, session: Session) => Show} MakePage */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {string} group
 * @property {string} layout
 * @property {MakePage} make
 * @property {(user: Session) => unknown} [isOfUse] A page that is not has no link, and says why if it is opened.
 * @property {(user: Session) => string | false} [needs] Whose token it needs, if this user may not open it.
 * @property {(keyof Session)[]} [madeFrom] It is made anew when one of these changes.
 * @property {boolean} [isShownAgain] It does not poll, so it is shown again each time that the session is read.
 */

/** @type {Pick<Page, "isOfUse" | "needs">} */
const FOR_ADMINS = { isOfUse: (user) => user.admin, needs: (user) => !user.admin && "an admin's" };
/** An admin is shown how to make a manager. @type {Pick<Page, "group" | "layout" | "isOfUse" | "needs" | "madeFrom">} */
const FOR_MANAGERS = {
  group: "Manage",
  layout: "wide",
  isOfUse: (user) => user.manager,
  needs: (user) => !user.manager && !user.admin && "a manager's",
  madeFrom: ["manager", "manages_everything", "has_a_manager", "has_oauth"],
};
/** @param {Session} user */
const seesUsage = (user) => user.admin || user.manages_everything;

/** @type {Record<string, Page>} */
export const PAGES = {
  overview: {
    title: "Overview",
    group: "",
    layout: "narrow",
    make: overviewPage,
    isOfUse: (user) => user.admin || user.manager,
    needs: FOR_MANAGERS.needs,
    madeFrom: ["is_empty", "manager", "needs_token"],
  },
  approvals: { title: "Approvals", group: "", layout: "narrow", make: approvalsPage, isOfUse: (user) => user.approver },
  tools: { title: "Tools", group: "Use", layout: "", make: toolsPage },
  code: {
    title: "Code",
    group: "Use",
    layout: "narrow",
    make: codePage,
    isOfUse: (user) => user.manager || user.code_views.length > 0,
    madeFrom: ["code_views", "manager"],
    isShownAgain: true,
  },
  chat: {
    title: "Chat",
    group: "Use",
    layout: "narrow",
    make: chatPage,
    isOfUse: (user) => !user.chat_is_off,
    madeFrom: ["chat_is_off"],
  },
  connect: {
    title: "Connect",
    group: "Use",
    layout: "narrow",
    make: connectPage,
    madeFrom: ["views", "clients_sign_in", "public_url", "key_days", "needs_token"],
  },
  clients: {
    title: "My clients",
    group: "Use",
    layout: "wide",
    make: clientsPage,
    isOfUse: (user) => user.clients_sign_in,
    madeFrom: ["key_days"],
    isShownAgain: true,
  },
  accounts: {
    title: "Accounts",
    group: "Use",
    layout: "narrow",
    make: accountsPage,
    isOfUse: (user) => user.accounts.length > 0,
    isShownAgain: true,
  },
  activity: { ...FOR_ADMINS, title: "Activity", group: "Watch", layout: "wide", make: activityPage },
  upstreams: { ...FOR_ADMINS, title: "Upstreams", group: "Watch", layout: "narrow", make: upstreamsPage },
  usage: {
    title: "Usage",
    group: "Watch",
    layout: "wide",
    make: usagePage,
    isOfUse: seesUsage,
    needs: (user) => !seesUsage(user) && "an admin's",
  },
  servers: { ...FOR_MANAGERS, title: "Servers", make: forManagers("Servers", serversPage), isShownAgain: true },
  access: { ...FOR_MANAGERS, title: "Access", make: forManagers("Access", accessPage), isShownAgain: true },
  rules: {
    ...FOR_MANAGERS,
    title: "Rules and views",
    make: forManagers("Rules and views", rulesPage),
    isShownAgain: true,
  },
  changes: {
    ...FOR_MANAGERS,
    title: "Changes",
    layout: "narrow",
    make: forManagers("Changes", changesPage),
    isOfUse: (user) => user.manager && user.reviews,
  },
};

/** The page for an address that names none. @param {Session} user */
export const firstPage = (user) => (user.manager || (user.admin && user.is_empty) ? "overview" : "tools");
