package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/api"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

// teamCookieLife is the longest that browsers allow.
const teamCookieLife = 400 * 24 * time.Hour

func (s *Server) teamCookieName(r *http.Request) string { return cookieName(r, s.prefix) + "_team" }

// viewOf is the team that a request has chosen, if any.
func (s *Server) viewOf(r *http.Request, who actor.Actor) (string, error) {
	if name := strings.TrimSpace(r.Header.Get(api.TeamHeader)); name != "" {
		return name, s.checkView(who, name)
	}
	// A browser keeps its choice after the team has gone, or the role in it. The top bar then shows that there is none.
	if cookie, err := r.Cookie(s.teamCookieName(r)); err == nil {
		if name, _ := url.QueryUnescape(cookie.Value); s.checkView(who, name) == nil {
			return name, nil
		}
	}
	return "", nil
}

func (s *Server) checkView(who actor.Actor, name string) error {
	teams := s.queries.Teams()
	if held := slices.Concat(teams.Held(who, actor.Viewer), teams.Held(who, actor.Publisher)); !slices.Contains(held, name) {
		return refusal.BadField("team", "%s has no team named %.60q", who.Name, name)
	}
	return nil
}

// chooseTeam keeps a browser's choice of one team's view or, given none, of all that its person may see.
func (s *Server) chooseTeam(c echo.Context) error {
	r, name := c.Request(), c.FormValue("team")
	life := -1
	if name != "" {
		if err := s.checkView(route.Caller(r.Context()), name); err != nil {
			return err
		}
		life = int(teamCookieLife.Seconds())
	}
	s.setCookie(c, s.teamCookieName(r), url.QueryEscape(name), "/", life)
	return c.Redirect(http.StatusSeeOther, s.localPath(c.FormValue("next")))
}

func (s *Server) teamRoute() route.Route { return route.Post(templates.TeamPath, "", s.chooseTeam) }

// sightOf changes when a reload changes what a caller may see.
func (s *Server) sightOf(who actor.Actor) string {
	if reader, err := s.queries.As(who); err == nil {
		return reader.Sight()
	}
	return ""
}
